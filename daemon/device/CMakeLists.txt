# Only the headers: both drivers are loaded at run time.
find_path(OPHOST_OPENCL_HEADERS CL/cl.h REQUIRED)

add_library(ophost_device STATIC cpu.c cuda.c device.c machine.c opencl.c opencl_driver.c
            opencl_queues.c thread_pool.c)
target_include_directories(ophost_device SYSTEM PUBLIC ${OPHOST_OPENCL_HEADERS})
target_link_libraries(ophost_device PUBLIC ophost_daemon_headers)

add_executable(ophost-device main.c)
target_link_libraries(ophost-device PRIVATE ophost_device PkgConfig::jansson)
ophost_helper_program(ophost-device)
