# Options, compiler settings and dependencies that every folder shares.
option(OPHOST_DEVELOPER "Build the tests, examples and benchmarks; treat warnings as errors" OFF)
set(OPHOST_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Assertions guard our own invariants off the call path, so they stay on.
string(REPLACE "-DNDEBUG" "" CMAKE_C_FLAGS_RELWITHDEBINFO "${CMAKE_C_FLAGS_RELWITHDEBINFO}")

include(GNUInstallDirs)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE OPH_RELEASE="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla
                    -Wstrict-prototypes)
if(OPHOST_DEVELOPER)
  add_compile_options(-Werror)
endif()
if(OPHOST_SANITIZE)
  add_compile_options(-fsanitize=${OPHOST_SANITIZE} -fno-sanitize-recover=all -O1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OPHOST_SANITIZE})
endif()

# The build folder is laid out like an installation, so programs find each other the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(OPHOST_LIBEXEC libexec/ophost)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ffi REQUIRED IMPORTED_TARGET libffi)
pkg_check_modules(inih REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_search_module(msgpack REQUIRED IMPORTED_TARGET msgpack-c msgpack)
pkg_check_modules(nanomsg REQUIRED IMPORTED_TARGET nanomsg)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)

# Lets users of `target` include "FOLDER/x.h". The source root is never on the include path, so a
# folder can reach only the folders of the targets that it links.
function(ophost_export_folder target folder)
  set(root ${PROJECT_BINARY_DIR}/folders/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${root}>)
endfunction()

# Copies a public header into the build folder's include/ophost, and installs it.
function(ophost_public_header path)
  get_filename_component(name ${path} NAME)
  configure_file(${path} ${PROJECT_BINARY_DIR}/include/ophost/${name} COPYONLY)
  install(FILES ${path} DESTINATION include/ophost)
endfunction()

# A program that only ophost starts.
function(ophost_helper_program target)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${OPHOST_LIBEXEC})
  install(TARGETS ${target} RUNTIME DESTINATION ${OPHOST_LIBEXEC})
endfunction()
