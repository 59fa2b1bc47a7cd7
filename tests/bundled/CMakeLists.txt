set(bundled ${PROJECT_SOURCE_DIR}/plugins/bundled)

add_library(bundled_cases STATIC cases.c guarded.c reference.c)
target_include_directories(bundled_cases PUBLIC ${PROJECT_SOURCE_DIR}/client/lib/include)
target_link_libraries(bundled_cases PUBLIC test_support ophost_protocol_headers)

# The vectors are only passed to inlined functions, so their ABI does not matter.
ophost_bundled_path(sixteen_lanes -DOPH_GENERIC_LANES=16 -Wno-psabi)

add_library(bundled_paths STATIC paths.c)
target_link_libraries(bundled_paths PUBLIC bundled_cases ophost_bundled_ops)
foreach(name portable sixteen_lanes avx2 avx512)
  if(TARGET ophost_path_${name})
    add_library(probe_${name} OBJECT math_probe.c)
    target_include_directories(probe_${name} PRIVATE ${bundled})
    target_link_libraries(probe_${name} PRIVATE ophost_op_header)
    target_compile_definitions(probe_${name} PRIVATE PROBE=probe_${name})
    target_compile_options(probe_${name} PRIVATE
      $<TARGET_PROPERTY:ophost_path_${name},COMPILE_OPTIONS>)
    target_link_libraries(bundled_paths PUBLIC ophost_path_${name} probe_${name})
  endif()
endforeach()
foreach(name paths dtypes top_k nms resize)
  ophost_test(bundled_${name} LINK bundled_paths)
endforeach()

ophost_test(bundled_ops LINK bundled_cases ophost ophost_npy)
ophost_test(examples LINK ophost)
add_dependencies(test_examples ophost-hello)

get_target_property(paths ophost_bundled LINK_LIBRARIES)
list(FILTER paths INCLUDE REGEX ^ophost_path_)
ophost_test(bundled_choice SOURCES ${bundled}/choose.c LINK ${paths})

# Only plugins/bundled's own folder names the kernels' files to module.c, so here it has none.
ophost_test(bundled_no_nvcc SOURCES ${bundled}/cuda/plan.c ${bundled}/cuda/module.c
            LINK ophost_op_header Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(test_bundled_no_nvcc PRIVATE ${bundled})

add_library(bundled_on_gpu STATIC on_gpu.c)
target_link_libraries(bundled_on_gpu PUBLIC bundled_cases test_daemon_support Threads::Threads)
add_dependencies(bundled_on_gpu cuda_standin ophost_product)
foreach(name gpu_bundled gpu_bundled_large)
  ophost_test(${name} LINK bundled_on_gpu)
  set_tests_properties(${name} PROPERTIES LABELS gpu DISABLED $<NOT:$<BOOL:${OPHOST_HAS_NVCC}>>)
endforeach()
