/* ophost-tester: runs the examples of a version on trial, as protocol/testing.h says. */
#include "example.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

static oph_status run_example(oph_connection *connection, const msgpack_object *example,
                              const struct oph_schema *schema, msgpack_object_array tried,
                              oph_error *err)
{
    OPH_CASE(test, schema);
    OPH_TRY(oph_example_blame(example, NULL, oph_example_read(example, &test, err), err));
    for (uint32_t i = 0; i < tried.size; i++) {
        if (!oph_streq(oph_get_str(&tried.ptr[i], "op"), schema->name))
            continue;
        struct oph_way way = {connection, .device = oph_get_str(&tried.ptr[i], "device")};
        OPH_TENSORS(results);
        oph_status status = oph_case_run(&test, way, &results, err)
                                ?: oph_example_check(example, schema, &results, err);
        OPH_TRY(oph_example_blame(example, way.device, status, err));
    }
    return OPH_OK;
}

static oph_status run_examples(oph_connection *connection, const msgpack_object *request,
                               oph_error *err)
{
    msgpack_object_array ops = oph_get_array(request, "ops"),
                         examples = oph_get_array(request, "examples");
    for (uint32_t i = 0; i < ops.size; i++) {
        OPH_AUTO(oph_schema_freep) struct oph_schema *schema = NULL;
        OPH_TRY(oph_schema_unpack(oph_get(&ops.ptr[i], "schema"), &schema, err));
        for (uint32_t k = 0; k < examples.size; k++)
            if (oph_streq(oph_get_str(&examples.ptr[k], "op"), schema->name))
                OPH_TRY(run_example(connection, &examples.ptr[k], schema,
                                    oph_get_array(request, "tried"), err));
    }
    return OPH_OK;
}

int main(void)
{
    if (fcntl(OPH_PARENT_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("ophost-tester is started by ophostd, not by hand\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    OPH_MESSAGE(request);
    if (oph_message_receive(OPH_PARENT_FD, -1, &request, NULL, NULL) != OPH_OK)
        return 1;
    oph_error err;
    oph_connection *connection = NULL;
    oph_status status =
        oph_connect(
            OPH_CONNECT_OPTIONS(.address = oph_get_str(&request.root, "address"), .wait_s = -1),
            &connection, &err)
            ?: run_examples(connection, &request.root, &err);
    oph_disconnect(connection);
    OPH_WRITER(reply);
    if (status != OPH_OK)
        oph_put_error(&reply, &err);
    return oph_message_send(OPH_PARENT_FD, &reply, NULL, 0, NULL, NULL) != OPH_OK;
}
