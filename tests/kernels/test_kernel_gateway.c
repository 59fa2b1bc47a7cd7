/* A kernel through the gateway. */
#include "gateway/peer.h"
#include "kernels.h"

#define TENSOR(dtype, shape, hex)                                                                  \
    "{'dtype': '" dtype "', 'shape': [" shape "], 'data': 'x:" hex "'}"
#define EXECUTE "{'call': 'execute', 'op': 'scale', 'inputs': "

TEST(a_peer_loads_a_kernel_file_and_calls_it_with_several_types)
{
    await_ready(START_DAEMON(NULL));
    int peer = peer_open();
    test_write("mine.py", TIMES("scale", 3));
    json_t *loaded = ASK(peer, "{'call': 'load', 'path': '%s'}", test_path("mine.py"));
    ck_assert_str_eq(text_of(json_array_get(json_object_get(loaded, "plugins"), 0), "name"),
                     "mine");
    require_outputs(ASK(peer, EXECUTE "[" TENSOR("int32", "1, 1", "02000000") "]}"),
                    "[" TENSOR("int32", "1, 1", "06000000") "]");
    require_outputs(ASK(peer, EXECUTE "[" TENSOR("int64", "", "0300000000000000") "]}"),
                    "[" TENSOR("int64", "", "0900000000000000") "]");
    char *file = shm_make("result", 64);
    ASK(peer, EXECUTE "[" TENSOR("int32", "1, 1", "05000000") "], 'outputs': [{'shm': 'result'}]}");
    ck_assert_int_eq(file[0], 15);
    require_refusal(ASK(peer, EXECUTE "[" TENSOR("int32", "1, 1",
                                                 "02000000") "], 'outputs': [{'dtype': 'int8'}]}"),
                    "invalid_argument", "expected int32");
}
