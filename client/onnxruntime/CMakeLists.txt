# The custom-op library for ONNX Runtime. It needs only the header: the API comes with each call.
set(OPHOST_ONNXRUNTIME "" CACHE PATH "A prefix with the headers of ONNX Runtime 1.24 or later")
find_path(onnxruntime_headers onnxruntime_c_api.h NO_CACHE
  HINTS ${OPHOST_ONNXRUNTIME} $ENV{OPHOST_ONNXRUNTIME} $ENV{CONDA_PREFIX}
  PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session
                onnxruntime onnxruntime/core/session)
set(version 0)
if(onnxruntime_headers)
  file(STRINGS ${onnxruntime_headers}/onnxruntime_c_api.h version REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${version}")
endif()
if(version LESS 24)
  message(WARNING "The ONNX Runtime bridge is left out: no onnxruntime_c_api.h of 1.24 or later "
                  "was found. See docs/onnxruntime.md.")
  add_custom_target(ophost_onnxruntime)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ophost_onnxruntime MODULE ${sources})
target_include_directories(ophost_onnxruntime SYSTEM PRIVATE ${onnxruntime_headers})
target_link_libraries(ophost_onnxruntime PRIVATE ophost_static ophost_protocol_headers
                      PkgConfig::jansson)
# Our libophost stays unseen, as in the Python package. nodelete, since ONNX Runtime closes the
# library with the options, when tensors from its allocator may still live.
target_link_options(ophost_onnxruntime PRIVATE LINKER:--exclude-libs,ALL,-z,nodelete,-z,now)
if(SKBUILD)
  install(TARGETS ophost_onnxruntime LIBRARY DESTINATION .)
else()
  install(TARGETS ophost_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# So that the example is compiled and linted. Its test links it to the runtime.
if(OPHOST_DEVELOPER)
  add_library(ophost_onnx_example OBJECT ${PROJECT_SOURCE_DIR}/examples/onnx_model.c)
  target_include_directories(ophost_onnx_example SYSTEM PRIVATE ${onnxruntime_headers})
endif()
