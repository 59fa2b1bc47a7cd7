ophost_test(npy LINK ophost_npy)

foreach(name cli cli_daemon cli_devices cli_manual cli_model)
  ophost_test(${name} LINK test_daemon_support ophost_npy)
  add_dependencies(test_${name} ophost_cli)
endforeach()
add_dependencies(test_cli_devices cuda_standin ophost_product)

foreach(name cli_replay cli_timing cli_usage)
  ophost_test(${name} LINK test_daemon_support ophost_npy)
  add_dependencies(test_${name} ophost_cli)
endforeach()
add_dependencies(test_cli_usage ophost_manuals)
