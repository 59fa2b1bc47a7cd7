file(GLOB sources CONFIGURE_DEPENDS *.c import/*.c)
add_executable(ophost-builder ${sources})
target_link_libraries(ophost-builder PRIVATE ophost_sandbox PkgConfig::yaml PkgConfig::sodium
                      PkgConfig::jansson PkgConfig::inih ${CMAKE_DL_LIBS})
ophost_helper_program(ophost-builder)
