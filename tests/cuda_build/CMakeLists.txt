add_library(cuda_plugins STATIC plugins.c)
target_link_libraries(cuda_plugins PUBLIC test_daemon_support ophost_npy ${CMAKE_DL_LIBS})
add_dependencies(cuda_plugins cuda_standin cudart_standin ophost_product)

# Those that a real GPU can run too have its label.
foreach(name gpu_sources gpu_host_functions gpu_libraries gpu_built cuda_choices)
  ophost_test(${name} LINK cuda_plugins)
  set_tests_properties(${name} PROPERTIES DISABLED $<NOT:$<BOOL:${OPHOST_HAS_NVCC}>>)
  if(name MATCHES ^gpu_)
    set_tests_properties(${name} PROPERTIES LABELS gpu)
  endif()
endforeach()
target_include_directories(test_gpu_sources PRIVATE ${PROJECT_SOURCE_DIR}/client/lib)
target_link_libraries(test_gpu_sources PRIVATE ophost_protocol_headers)

ophost_test(device_keys LINK builder_driver)
