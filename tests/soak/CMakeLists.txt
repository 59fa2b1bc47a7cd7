ophost_test(soak LINK test_daemon_support ophost_protocol_headers PkgConfig::nanomsg)
add_dependencies(test_soak ophost-gateway)
set_tests_properties(soak PROPERTIES RUN_SERIAL ON)
