set(folder ${PROJECT_BINARY_DIR}/tests/cuda-standin)

# Only the protocol's headers: the stand-in shares no code with what it tests.
add_library(cuda_standin_headers INTERFACE)
target_include_directories(cuda_standin_headers INTERFACE .)
target_link_libraries(cuda_standin_headers INTERFACE ophost_protocol_headers)

add_library(cuda_standin SHARED
  driver/capture.c driver/context.c driver/copy.c driver/event.c driver/image.c driver/ipc.c
  driver/memory.c driver/module.c driver/stream.c driver/virtual.c
  ptx/access.c ptx/decode.c ptx/group.c ptx/integer.c ptx/parse.c ptx/real.c ptx/run.c
  ptx/symbols.c ptx/tokens.c)
target_link_libraries(cuda_standin PUBLIC cuda_standin_headers PRIVATE Threads::Threads m)
# Instructions choose their rounding, and only fma may fuse.
target_compile_options(cuda_standin PRIVATE -frounding-math -ffp-contract=off)
# Its threads outlive a dlclose.
target_link_options(cuda_standin PRIVATE LINKER:-z,nodelete)
set_target_properties(cuda_standin PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder})

add_library(cudart_standin SHARED runtime/calls.c runtime/launch.c)
target_link_libraries(cudart_standin PRIVATE cuda_standin Threads::Threads)
target_link_options(cudart_standin PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/libcudart.map)
set_target_properties(cudart_standin PROPERTIES
  OUTPUT_NAME cudart SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY ${folder} BUILD_RPATH_USE_ORIGIN ON)

add_library(cuda_standin_support STATIC support.c)
target_link_libraries(cuda_standin_support PUBLIC cuda_standin test_support Threads::Threads
                      ${CMAKE_DL_LIBS})
add_dependencies(cuda_standin_support cudart_standin)

foreach(name declarations faults kernels memory streams)
  ophost_test(standin_${name} LINK cuda_standin_support)
endforeach()
set_tests_properties(standin_streams PROPERTIES LABELS threads)
target_link_libraries(test_standin_memory PRIVATE ophost_sandbox ophost_protocol)
