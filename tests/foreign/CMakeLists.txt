foreach(name import import_faults flat mindspore)
  ophost_test(${name} LINK test_daemon_support ophost_npy)
  add_dependencies(test_${name} ophost_cli)
endforeach()
