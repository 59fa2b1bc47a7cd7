pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

add_library(test_support STATIC support/harness.c support/process.c)
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC
  TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TEST_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(test_support PUBLIC PkgConfig::check m)

# Built ahead, so that most tests need no compiler run.
add_library(testing MODULE support/ops/ops.c)
target_link_libraries(testing PRIVATE ophost_op_header)
set_target_properties(testing PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/testing)
configure_file(support/ops/ophost.yaml ${PROJECT_BINARY_DIR}/tests/testing/ophost.yaml COPYONLY)

add_library(test_daemon_support STATIC support/daemon.c)
target_link_libraries(test_daemon_support PUBLIC test_support ophost_static PkgConfig::jansson)
add_dependencies(test_daemon_support testing ophostd ophost-worker ophost-builder ophost_bundled)

# ophost_test(NAME [SOURCES more.c...] [LINK target...]) builds test_NAME.c and registers it.
function(ophost_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_executable(test_${name} test_${name}.c ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE test_support ${arg_LINK})
  set_target_properties(test_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

add_subdirectory(cuda_standin)
add_subdirectory(protocol)
add_subdirectory(builder)
add_subdirectory(bundled)
add_subdirectory(compiler)
add_subdirectory(cli)
add_subdirectory(author)
add_subdirectory(serve)
add_subdirectory(model)
add_subdirectory(kernels)
add_subdirectory(foreign)
add_subdirectory(devices)
add_subdirectory(recovery)
add_subdirectory(gateway)
add_subdirectory(promises)
add_subdirectory(sandbox)
add_subdirectory(operate)
add_subdirectory(deploy)
add_subdirectory(soak)
add_subdirectory(fuzz)
add_subdirectory(cuda_build)
