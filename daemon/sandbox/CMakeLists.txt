# libseccomp takes milliseconds to make a filter, so it runs here and not at each worker's start.
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
add_executable(ophost-make-filters make_filters.c)
target_link_libraries(ophost-make-filters PRIVATE ophost_daemon_headers PkgConfig::seccomp)
set_target_properties(ophost-make-filters PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT filters.c COMMAND ophost-make-filters filters.c
                   DEPENDS ophost-make-filters)

# Apart, and out of the compile commands, since the linter may run before the file is made.
add_library(ophost_filters STATIC ${CMAKE_CURRENT_BINARY_DIR}/filters.c)
target_link_libraries(ophost_filters PRIVATE ophost_daemon_headers)
set_target_properties(ophost_filters PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(ophost_sandbox STATIC landlock.c sandbox.c)
target_link_libraries(ophost_sandbox PUBLIC ophost_daemon_headers PRIVATE ophost_filters)
if(OPHOST_SANITIZE)
  target_compile_definitions(ophost-make-filters PRIVATE OPH_SANITIZED=1)
  target_compile_definitions(ophost_sandbox PRIVATE OPH_SANITIZED=1)
endif()
