add_library(ophost_device STATIC cpu.c machine.c thread_pool.c)
target_link_libraries(ophost_device PUBLIC ophost_daemon_headers)
