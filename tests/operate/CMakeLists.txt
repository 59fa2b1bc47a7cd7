ophost_test(stats LINK test_daemon_support)
ophost_test(quotas LINK test_daemon_support)
