add_executable(gateway-bench main.c)
target_compile_definitions(gateway-bench PRIVATE BENCH_OPS="${CMAKE_CURRENT_SOURCE_DIR}/ops"
                           BENCH_DAEMON="$<TARGET_FILE:ophostd>")
target_include_directories(gateway-bench PRIVATE ..)
target_link_libraries(gateway-bench PRIVATE bench_peers ophost_protocol PkgConfig::nanomsg)
add_dependencies(gateway-bench ophost_product)
set_target_properties(gateway-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
