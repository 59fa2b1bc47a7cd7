ophost_public_header(include/ophost/op.h)

# What generated code includes.
file(GLOB headers CONFIGURE_DEPENDS include/ophost/kernel/*.h)
foreach(header ${headers})
  get_filename_component(name ${header} NAME)
  configure_file(${header} ${PROJECT_BINARY_DIR}/include/ophost/kernel/${name} COPYONLY)
endforeach()
install(FILES ${headers} DESTINATION include/ophost/kernel)

add_library(ophost_op_header INTERFACE)
target_include_directories(ophost_op_header INTERFACE include)

add_subdirectory(bundled)
