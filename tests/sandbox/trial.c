/* Daemons and calls for the tests of the sandbox. */
#include "trial.h"

#include <signal.h>

void write_attempts(void)
{
    size_t size;
    const char *library = test_read(ATTEMPTS_LIBRARY, &size);
    test_write_bytes("ops/attempts/libattempts.so", library, size);
    test_write("ops/attempts/table", "its own data");
    test_write("ops/attempts/ophost.yaml",
               "library: libattempts.so\ndata: [table]\nops:\n"
               "  attempt: {outputs: {y: \"int64[]\"}, attrs: {what: str, target: str}}\n");
    test_write("private/secret", "not for ops");
}

struct trial trial_start(const char *mode)
{
    pid_t daemon = START_DAEMON("--plugins", "ops", "--threads", "2", "--sandbox", mode);
    return (struct trial){daemon, test_connect()};
}

void trial_stop(struct trial trial)
{
    test_disconnect(trial.connection);
    REQUIRE(test_daemon_stop(trial.daemon, SIGTERM) == 0, "the daemon did not end in peace");
}

int attempt(oph_connection *connection, const char *what, const char *target)
{
    oph_error err;
    oph_op *op;
    oph_attr attrs[] = {{"what", OPH_ATTR_STR, {.s = what}},
                        {"target", OPH_ATTR_STR, {.s = target}}};
    REQUIRE_OK(oph_bind(connection, "attempt", attrs, COUNT(attrs), &op, &err));
    int64_t failure = -1;
    oph_tensor y = oph_tensor_wrap(&failure, OPH_INT64, 0, NULL);
    REQUIRE_OK(oph_execute(op, NULL, 0, (oph_tensor *[]){&y}, 1, NULL, &err));
    oph_op_free(op);
    return (int)failure;
}

bool sandbox_lists(oph_connection *connection, const char *key, const char *feature)
{
    const json_t *list = json_object_get(json_object_get(test_status(connection), "sandbox"), key);
    REQUIRE(json_is_array(list), "status has no sandbox.%s", key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(json_string_value(json_array_get(list, i)), feature) == 0)
            return true;
    return false;
}

bool skips_for_kernel(oph_connection *connection)
{
    bool lacks = sandbox_lists(connection, "lacking", "seccomp") ||
                 sandbox_lists(connection, "lacking", "landlock_refer");
    if (lacks)
        test_skip("the kernel lacks a part of the sandbox");
    return lacks;
}
