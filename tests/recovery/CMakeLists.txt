add_library(trouble MODULE trouble.c)
target_link_libraries(trouble PRIVATE ophost_op_header)
set_target_properties(trouble PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# Its faults are on purpose, and must end the worker as they would without a sanitizer.
target_compile_options(trouble PRIVATE -fno-sanitize=all)

add_library(recovery_support STATIC caller.c scene.c traffic.c)
target_link_libraries(recovery_support PUBLIC test_daemon_support)
target_compile_definitions(recovery_support PUBLIC TROUBLE_LIBRARY="$<TARGET_FILE:trouble>")
add_dependencies(recovery_support trouble)

set(threaded reload crashes deadlines restart fork at_most_once groups state)
foreach(name ${threaded} edits catalogue_changes refusals state_folder growth out_of_memory
        variants numbers backtraces)
  ophost_test(${name} LINK recovery_support)
endforeach()
target_link_libraries(test_at_most_once PRIVATE ophost_protocol_headers)
target_link_libraries(test_variants PRIVATE ophost_protocol)
set_tests_properties(${threaded} PROPERTIES LABELS threads)

# msgpack-c is a shared library, so its own calls of malloc are out of the linker's reach.
foreach(function malloc calloc realloc reallocarray strdup strndup asprintf free mmap memfd_create
        socketpair msgpack_zone_new msgpack_zone_free msgpack_zone_malloc_expand msgpack_unpack)
  target_link_options(test_out_of_memory PRIVATE LINKER:--wrap=${function})
endforeach()
target_link_libraries(test_out_of_memory PRIVATE PkgConfig::msgpack)
