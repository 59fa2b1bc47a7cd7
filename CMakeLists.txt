cmake_minimum_required(VERSION 3.22)
project(ophost VERSION 0.1.0 LANGUAGES C DESCRIPTION "Isolated, hot-reloadable tensor ops")

include(cmake/Settings.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(protocol)
add_subdirectory(plugins)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(systemd)

# All that is installed.
add_custom_target(ophost_product DEPENDS ophostd ophost-worker ophost-builder ophost-device
                  ophost_bundled ophost-gateway ophost_cli ophost ophost_static ophost_onnxruntime)

include(cmake/Manuals.cmake)
include(cmake/Packaging.cmake)

if(OPHOST_DEVELOPER)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
