add_library(gateway_peer STATIC peer.c)
target_link_libraries(gateway_peer PUBLIC test_daemon_support PkgConfig::msgpack PkgConfig::nanomsg)

foreach(name gateway_calls gateway_devices gateway_model gateway_once gateway_peers gateway_life)
  ophost_test(${name} LINK gateway_peer)
endforeach()
add_dependencies(test_gateway_devices cuda_standin ophost_product)
ophost_test(gateway_parts LINK gateway_peer ophost_gateway_parts)
ophost_test(gateway_states LINK gateway_peer ophost_daemon_headers)
