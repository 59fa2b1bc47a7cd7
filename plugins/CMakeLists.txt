ophost_public_header(include/ophost/op.h)

add_library(ophost_op_header INTERFACE)
target_include_directories(ophost_op_header INTERFACE include)

add_subdirectory(bundled)
