foreach(name op_examples rollback faults templates)
  ophost_test(${name} LINK recovery_support ophost_npy)
  add_dependencies(test_${name} ophost_cli)
endforeach()
