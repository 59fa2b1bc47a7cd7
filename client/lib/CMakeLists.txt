ophost_public_header(include/ophost/ophost.h)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ophost_objects OBJECT ${sources})
target_include_directories(ophost_objects PRIVATE include)
target_link_libraries(ophost_objects PRIVATE ophost_protocol_headers)
# Where the daemon is once installed, for a program that is linked statically.
target_compile_definitions(ophost_objects PRIVATE OPH_INSTALL_PREFIX="${CMAKE_INSTALL_PREFIX}")
target_compile_options(ophost_objects PRIVATE -fno-semantic-interposition)

set(objects $<TARGET_OBJECTS:ophost_objects> $<TARGET_OBJECTS:ophost_protocol_objects>)
set(private_libraries ${msgpack_LIBRARIES} m pthread ${CMAKE_DL_LIBS})
add_library(ophost SHARED ${objects})
add_library(ophost_static STATIC ${objects})
foreach(library ophost ophost_static)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/protocol/include>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/plugins/include>
    $<INSTALL_INTERFACE:include>)
  target_link_libraries(${library} PRIVATE ${private_libraries})
  target_link_directories(${library} PUBLIC ${msgpack_LIBRARY_DIRS})
endforeach()
set(map ${CMAKE_CURRENT_SOURCE_DIR}/libophost.map)
# nodelete, since its fork handlers guard tensors that may outlive a dlclose.
target_link_options(ophost PRIVATE LINKER:--version-script=${map},-z,nodelete,-z,now)
set_target_properties(ophost PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${map})
set_target_properties(ophost_static PROPERTIES
  OUTPUT_NAME ophost ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Both packages find their files from their own place, so an installation can be moved.
install(TARGETS ophost ophost_static EXPORT ophost)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ophost)
install(EXPORT ophost NAMESPACE ophost:: FILE ophost-config.cmake DESTINATION ${package_folder})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(ophost-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ophost-config-version.cmake DESTINATION ${package_folder})

list(JOIN private_libraries " -l" pc_private)
set(pc_libdir ${CMAKE_INSTALL_LIBDIR})
file(RELATIVE_PATH pc_up /${pc_libdir}/pkgconfig /)
configure_file(ophost.pc.in ophost.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ophost.pc DESTINATION ${pc_libdir}/pkgconfig)
# The build folder has one too, so that a program can be tried before anything is installed.
set(pc_libdir lib)
set(pc_up ../..)
configure_file(ophost.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/ophost.pc @ONLY)
