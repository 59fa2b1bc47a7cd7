# A fuzzer for each parser. Only `make fuzz` links them; other builds keep them compiling.
function(ophost_fuzzer name)
  cmake_parse_arguments(arg "" "PROGRAM" "LINK;SEEDS" ${ARGN})
  add_library(fuzz_${name}_objects OBJECT fuzz_${name}.c)
  target_link_libraries(fuzz_${name}_objects PUBLIC ophost_daemon_headers ${arg_LINK})
  if(NOT OPHOST_SANITIZE MATCHES fuzzer)
    return()
  endif()
  add_executable(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_objects -fsanitize=fuzzer)
  if(arg_PROGRAM) # all of it but its main
    target_link_libraries(fuzz_${name} PRIVATE
      "$<FILTER:$<TARGET_OBJECTS:${arg_PROGRAM}>,EXCLUDE,/main[.]c[.]o$>"
      $<TARGET_PROPERTY:${arg_PROGRAM},LINK_LIBRARIES>)
    add_dependencies(fuzz_${name} ${arg_PROGRAM})
  endif()
  add_dependencies(fuzzers fuzz_${name})
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  file(MAKE_DIRECTORY ${corpus})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -max_total_time=${OPHOST_FUZZ_SECONDS}
           -max_len=4096 -timeout=20 -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict ${corpus}
           ${arg_SEEDS})
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz TIMEOUT 86400)
endfunction()

set(OPHOST_FUZZ_SECONDS 10 CACHE STRING "How long each fuzzer runs")
add_custom_target(fuzzers)
set(plugins ${PROJECT_SOURCE_DIR}/examples/plugins)
ophost_fuzzer(message)
ophost_fuzzer(request LINK ophost_gateway_parts SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/requests)
ophost_fuzzer(lane PROGRAM ophost-worker LINK PkgConfig::ffi)
ophost_fuzzer(manifest PROGRAM ophost-builder SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds ${plugins})
ophost_fuzzer(plugin_files PROGRAM ophost-builder SEEDS ${plugins})
ophost_fuzzer(import PROGRAM ophost-builder
              SEEDS ${PROJECT_SOURCE_DIR}/tests/foreign/descriptions)
ophost_fuzzer(npy LINK ophost_npy SEEDS ${PROJECT_SOURCE_DIR}/tests/cli/npy)
ophost_fuzzer(kernel LINK ophost_compiler SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/kernels)
ophost_fuzzer(graph LINK ophost_compiler SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/graphs)
