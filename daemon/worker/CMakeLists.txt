file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(ophost-worker ${sources})
target_link_libraries(ophost-worker PRIVATE ophost_device ophost_sandbox PkgConfig::ffi
                      ${CMAKE_DL_LIBS})
# Binding at the start keeps the dynamic linker out of the first call.
target_link_options(ophost-worker PRIVATE LINKER:-z,now)
# confine.c and opencl_queues.c stand in for these.
foreach(name shm_open clCreateCommandQueue clCreateCommandQueueWithProperties)
  target_link_options(ophost-worker PRIVATE LINKER:--export-dynamic-symbol=${name})
endforeach()
if(OPHOST_SANITIZE)
  # A sanitizer looks __cxa_throw up at the start, before a C++ plugin could bring it.
  target_link_libraries(ophost-worker PRIVATE -Wl,--no-as-needed stdc++)
else()
  # The unwinder must be there before a crash, and one more library would slow each start.
  target_link_options(ophost-worker PRIVATE -static-libgcc LINKER:--wrap=_dl_find_object)
endif()
ophost_helper_program(ophost-worker)
