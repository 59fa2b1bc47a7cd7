add_executable(ophost-gpu-bench main.c)
target_include_directories(ophost-gpu-bench PRIVATE ..)
target_compile_definitions(ophost-gpu-bench PRIVATE BENCH_OPS="${CMAKE_CURRENT_SOURCE_DIR}/ops")
target_link_libraries(ophost-gpu-bench PRIVATE bench_peers ophost_static ${CMAKE_DL_LIBS})

add_library(direct MODULE direct.c)
target_include_directories(direct PRIVATE ${PROJECT_SOURCE_DIR}/plugins/bundled)
target_link_libraries(direct PRIVATE ophost_bundled_cuda)

add_dependencies(ophost-gpu-bench direct ophost_product)
set_target_properties(ophost-gpu-bench direct PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
