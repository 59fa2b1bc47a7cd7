file(GLOB sources CONFIGURE_DEPENDS *.c import/*.c)
add_executable(ophost-builder ${sources})
target_link_libraries(ophost-builder PRIVATE ophost_compiler ophost_device ophost_pool ophost_sandbox
                      PkgConfig::yaml PkgConfig::sodium
                      PkgConfig::jansson PkgConfig::inih ${CMAKE_DL_LIBS})
if(OPHOST_SANITIZE)
  target_compile_definitions(ophost-builder PRIVATE OPH_SANITIZED=1)
endif()
add_dependencies(ophost-builder ophost-device)
ophost_helper_program(ophost-builder)

configure_file(ophost.schema.json ${PROJECT_BINARY_DIR}/share/ophost/ophost.schema.json COPYONLY)
install(FILES ophost.schema.json DESTINATION share/ophost)
