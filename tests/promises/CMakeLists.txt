add_library(first_ops MODULE first_ops.c)
target_include_directories(first_ops PRIVATE first_header)
target_compile_definitions(first_ops PRIVATE OPH_PLUGIN)
set_target_properties(first_ops PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/first)
configure_file(first_ops.yaml first/ophost.yaml COPYONLY)
configure_file(first_ops.yaml first/data.txt COPYONLY)

ophost_test(compatibility LINK test_daemon_support)
add_dependencies(test_compatibility first_ops ophost)
ophost_test(wire LINK gateway_peer)
add_dependencies(test_wire first_ops)
target_include_directories(test_wire PRIVATE ../gateway)
