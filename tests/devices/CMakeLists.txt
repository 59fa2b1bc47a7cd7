add_library(devices_support STATIC devices.c)
target_link_libraries(devices_support PUBLIC test_daemon_support cuda_standin_headers
                      ${CMAKE_DL_LIBS})
add_dependencies(devices_support cuda_standin cudart_standin ophost_product)

# One suite, which each kind of device must pass.
set(suite conformance.c portable.c waits.c survival.c)
ophost_test(opencl SOURCES ${suite} LINK devices_support)
ophost_test(opencl_copies SOURCES ${suite} LINK devices_support)
ophost_test(gpu_device SOURCES ${suite} LINK devices_support)

ophost_test(opencl_builds LINK devices_support)
ophost_test(gpu_tensors LINK devices_support)
ophost_test(no_device LINK devices_support)
set_tests_properties(gpu_device gpu_tensors PROPERTIES
  LABELS gpu DISABLED $<NOT:$<BOOL:${OPHOST_HAS_NVCC}>>)
