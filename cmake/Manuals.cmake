# Man pages and shell completions, which the programs write themselves.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

# Runs `target` with the further arguments, and installs what it prints as share/`path`.
function(ophost_printed target path)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${file} COMMAND ${target} ${ARGN} > ${file} DEPENDS ${target})
  target_sources(ophost_manuals PRIVATE ${file})
  install(FILES ${file} DESTINATION share/${folder})
endfunction()

# Debian's zsh looks in the first under /usr, and every zsh in the second under /usr/local.
if(CMAKE_INSTALL_PREFIX STREQUAL /usr AND EXISTS /etc/debian_version)
  set(zsh_folder vendor-completions)
else()
  set(zsh_folder site-functions)
endif()

function(ophost_manuals target name dashes)
  ophost_printed(${target} man/man1/${name}.1 ${dashes}manual)
  ophost_printed(${target} bash-completion/completions/${name} ${dashes}completion bash)
  ophost_printed(${target} zsh/${zsh_folder}/_${name} ${dashes}completion zsh)
  ophost_printed(${target} fish/vendor_completions.d/${name}.fish ${dashes}completion fish)
endfunction()

add_custom_target(ophost_manuals ALL)
ophost_manuals(ophost_cli ophost "")
ophost_manuals(ophostd ophostd --)
add_dependencies(ophost_product ophost_manuals)
