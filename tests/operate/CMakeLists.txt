ophost_test(stats LINK test_daemon_support)
add_dependencies(test_stats cuda_standin ophost_product)
ophost_test(quotas LINK test_daemon_support)
