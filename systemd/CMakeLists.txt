# A wheel lies where systemd does not look, and learns its place only when pip unpacks it.
if(SKBUILD)
  return()
endif()

foreach(manager system user)
  install(FILES ${manager}/ophost.socket DESTINATION lib/systemd/${manager})
endforeach()
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME ophost.conf)

# The services name the prefix, which `cmake --install --prefix` and cpack choose only now.
install(CODE "set(units \"${CMAKE_CURRENT_SOURCE_DIR}\")")
install(CODE "set(drafts \"${CMAKE_CURRENT_BINARY_DIR}\")")
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  string(REPLACE "%" "%%" OPHOSTD "${prefix}/bin/ophostd")
  file(READ "${units}/common.conf" COMMON)
  string(RANDOM draft)
  foreach(manager system user)
    configure_file("${units}/${manager}/ophost.service.in" "${drafts}/${draft}/ophost.service" @ONLY)
    file(REMOVE "$ENV{DESTDIR}${prefix}/lib/systemd/${manager}/ophost.service")
    file(INSTALL "${drafts}/${draft}/ophost.service" DESTINATION "${prefix}/lib/systemd/${manager}")
  endforeach()
  file(REMOVE_RECURSE "${drafts}/${draft}")
]])
