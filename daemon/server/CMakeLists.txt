file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(ophostd ${sources})
target_link_libraries(ophostd PRIVATE ophost_device ophost_sandbox PkgConfig::uv PkgConfig::jansson
                      PkgConfig::sodium ophost_usage)
# Only its header: systemd.c loads the library when there is a service manager.
pkg_check_modules(systemd REQUIRED libsystemd)
target_include_directories(ophostd PRIVATE ${systemd_INCLUDE_DIRS})
target_link_libraries(ophostd PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS ophostd RUNTIME DESTINATION bin)
# It is not ready without one.
add_dependencies(ophostd ophost-gateway)
add_dependencies(ophostd ophost-tracer)
add_dependencies(ophostd ophost-tester)
