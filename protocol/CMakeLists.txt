ophost_public_header(include/ophost/types.h)

add_library(ophost_protocol_headers INTERFACE)
ophost_export_folder(ophost_protocol_headers protocol)
target_include_directories(ophost_protocol_headers INTERFACE include)
target_link_libraries(ophost_protocol_headers INTERFACE ophost_op_header PkgConfig::msgpack)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ophost_protocol_objects OBJECT ${sources})
target_link_libraries(ophost_protocol_objects PUBLIC ophost_protocol_headers)

add_library(ophost_protocol STATIC $<TARGET_OBJECTS:ophost_protocol_objects>)
target_link_libraries(ophost_protocol PUBLIC ophost_protocol_headers Threads::Threads m
                      ${CMAKE_DL_LIBS})

# Only for the two programs, so it stays out of libophost.
add_library(ophost_usage STATIC usage/completion.c usage/manual.c)
target_link_libraries(ophost_usage PUBLIC ophost_protocol)
