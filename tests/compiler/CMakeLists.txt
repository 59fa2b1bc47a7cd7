ophost_test(kernel_errors LINK ophost_compiler)
ophost_test(kernel_reading LINK ophost_compiler)
ophost_test(kernel_analysis LINK ophost_compiler)
ophost_test(graph_errors LINK ophost_compiler)
