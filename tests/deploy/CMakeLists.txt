pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)

add_library(deploy_support STATIC box.c image.c manager.c unit.c workload.c)
target_link_libraries(deploy_support PUBLIC gateway_peer PkgConfig::seccomp)
target_compile_definitions(deploy_support PUBLIC TEST_CMAKE="${CMAKE_COMMAND}")
add_dependencies(deploy_support ophost_product)

foreach(name activation units containers)
  ophost_test(${name} LINK deploy_support)
endforeach()
ophost_test(pod LINK deploy_support PkgConfig::yaml)
