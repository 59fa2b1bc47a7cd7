add_library(bench_peers STATIC measure.c peers.c)
target_link_libraries(bench_peers PUBLIC ophost_protocol_headers m)

add_subdirectory(gateway)
add_subdirectory(gpu)

add_executable(spin-floor spin_floor.c)
target_link_libraries(spin-floor PRIVATE bench_peers)

add_executable(ophost-bench main.c host.c counters.c back_to_back.c contention.c start.c
               model.c signatures.c recovery.c sandbox.c opencl.c ops/ops.c)
target_compile_definitions(ophost-bench PRIVATE BENCH_OPS="${CMAKE_CURRENT_SOURCE_DIR}/ops"
                           BENCH_MODEL_OPS="${CMAKE_CURRENT_SOURCE_DIR}/model_ops"
                           BENCH_DAEMON="$<TARGET_FILE:ophostd>")
target_link_libraries(ophost-bench PRIVATE bench_peers ophost_static PkgConfig::ffi
                      PkgConfig::jansson -l:libOpenCL.so.1)
foreach(function malloc calloc realloc sched_yield send recv ppoll)
  target_link_options(ophost-bench PRIVATE LINKER:--wrap=${function})
endforeach()
add_dependencies(ophost-bench ophostd ophost-worker ophost-builder ophost_bundled)

set_target_properties(spin-floor ophost-bench PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
