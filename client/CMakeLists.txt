add_subdirectory(lib)
add_subdirectory(tester)
add_subdirectory(cli)
add_subdirectory(python)
