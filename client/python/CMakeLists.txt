# The Python package. pip builds it through scikit-build-core, which installs the whole project
# inside the package's folder. With -DOPHOST_PYTHON=ON, PYTHONPATH=BUILD/python imports it.
option(OPHOST_PYTHON "Build the Python package in the build folder" OFF)
if(NOT SKBUILD AND NOT OPHOST_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(ophost_python MODULE WITH_SOABI ${sources})
target_link_libraries(ophost_python PRIVATE ophost_static ophost_protocol_headers Python::NumPy)
# The process may also hold libophost.so of another release, so ours stays unseen.
target_link_options(ophost_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${PROJECT_BINARY_DIR}/python/ophost)
set_target_properties(ophost_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS ophost_python LIBRARY DESTINATION .)
  install(FILES _ophost_programs.py DESTINATION ${SKBUILD_PLATLIB_DIR})
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ophost ophost/*.py)
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ophost/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  set(bridge libophost_onnxruntime.so)
  file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${bridge} ${package}/${bridge} SYMBOLIC)
endif()
