add_library(model_support STATIC model.c notation.c)
target_link_libraries(model_support PUBLIC test_daemon_support)

# Each test has a plugin of its own in ops/. These are built ahead, and so need no compiler run.
foreach(name lists writes sizes values hooks)
  add_library(model_${name} MODULE ops/${name}/ops.c)
  target_link_libraries(model_${name} PRIVATE ophost_op_header ophost_protocol_headers m)
  set_target_properties(model_${name} PROPERTIES OUTPUT_NAME ops C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ops/${name})
  configure_file(ops/${name}/ophost.yaml ops/${name}/ophost.yaml COPYONLY)
  add_dependencies(model_support model_${name})
endforeach()

foreach(name lists writes sizes values hooks variants types queries)
  ophost_test(model_${name} LINK model_support)
endforeach()
