add_library(ophost_npy STATIC npy_convert.c npy_header.c npy_read.c npy_write.c)
target_include_directories(ophost_npy INTERFACE .)
target_link_libraries(ophost_npy PUBLIC ophost_protocol)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/npy_[a-z]*\\.c$")
add_executable(ophost_cli ${sources})
set_target_properties(ophost_cli PROPERTIES OUTPUT_NAME ophost)
target_link_libraries(ophost_cli PRIVATE ophost_npy ophost_static ophost_protocol_headers
                      ophost_usage PkgConfig::jansson)
install(TARGETS ophost_cli RUNTIME DESTINATION bin)
