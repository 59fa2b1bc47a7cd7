add_library(test_notation STATIC notation.c)
target_link_libraries(test_notation PUBLIC test_support ophost_protocol)

foreach(name schema schema_properties schema_memory infer type_list op_model)
  ophost_test(${name} LINK test_notation)
endforeach()
foreach(function malloc calloc reallocarray strdup strndup free)
  target_link_options(test_schema_memory PRIVATE LINKER:--wrap=${function})
endforeach()

ophost_test(message LINK ophost_protocol)
ophost_test(files LINK ophost_protocol)
