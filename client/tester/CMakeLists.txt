file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(ophost_tester STATIC ${sources})
target_include_directories(ophost_tester INTERFACE .)
target_link_libraries(ophost_tester PUBLIC ophost_static ophost_protocol_headers m)

add_executable(ophost-tester main.c)
target_link_libraries(ophost-tester PRIVATE ophost_tester)
ophost_helper_program(ophost-tester)
