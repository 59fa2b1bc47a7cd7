file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(ophost_compiler STATIC ${sources})
target_include_directories(ophost_compiler PRIVATE .)
target_link_libraries(ophost_compiler PUBLIC ophost_pool PkgConfig::jansson m)
