add_library(ophost_pool STATIC pool.c)
target_link_libraries(ophost_pool PUBLIC ophost_daemon_headers)
