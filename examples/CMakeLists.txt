add_executable(ophost-hello hello.c)
target_link_libraries(ophost-hello PRIVATE ophost)

add_executable(ophost-demo demo/main.c demo/reloads.c demo/sentences.c demo/traffic.c
               demo/workspace.c)
target_compile_definitions(ophost-demo PRIVATE EXAMPLES_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ophost-demo PRIVATE ophost ophost_npy PkgConfig::jansson)

set_target_properties(ophost-hello ophost-demo PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME hello COMMAND ophost-hello)
add_test(NAME demo COMMAND ophost-demo)
# Keeps them from the user's own daemon and cache.
set_tests_properties(hello demo PROPERTIES TIMEOUT 300
  ENVIRONMENT "XDG_RUNTIME_DIR=${CMAKE_CURRENT_BINARY_DIR};OPHOST_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache"
  ENVIRONMENT_MODIFICATION OPHOST_ADDRESS=unset:)
if(EXISTS /run/ophost) # hello would call the system's daemon, and not this build's
  set_tests_properties(hello PROPERTIES DISABLED TRUE)
endif()
