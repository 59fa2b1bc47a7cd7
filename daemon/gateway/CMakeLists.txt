# Needs no socket and no daemon, so it can be tested and fuzzed alone.
add_library(ophost_gateway_parts STATIC fields.c ledger.c request.c request_attrs.c
            request_tensors.c)
target_link_libraries(ophost_gateway_parts PUBLIC ophost_daemon_headers PkgConfig::sodium)

add_executable(ophost-gateway caller.c calls.c endpoint.c events.c execute.c form.c main.c place.c
               pool.c query.c reply.c results.c shm.c states.c)
target_link_libraries(ophost-gateway PRIVATE ophost_gateway_parts ophost_static PkgConfig::jansson
                      PkgConfig::nanomsg PkgConfig::uv)
ophost_helper_program(ophost-gateway)
