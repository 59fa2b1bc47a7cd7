/* Connects, and makes the calls that are timed. */
#include "bench.h"

static void call_nothing(void *state)
{
    struct host *host = state;
    oph_error err;
    MUST(oph_execute(host->op, (const oph_tensor *const *)host->tensors, 2, &host->tensors[2], 1,
                     NULL, &err));
}

oph_status call_scalar(oph_op *op, int64_t argument, int64_t *out_result,
                       const oph_call_options *options, oph_error *err)
{
    oph_tensor x = oph_tensor_wrap(&argument, OPH_INT64, 0, NULL);
    oph_tensor y = oph_tensor_wrap(out_result, OPH_INT64, 0, NULL);
    return oph_execute(op, (const oph_tensor *[]){&x}, 1, (oph_tensor *[]){&y}, 1, options, err);
}

static void open_with(struct host *host, const oph_connect_options *options, int64_t n_floats)
{
    oph_error err;
    host->subject = (struct subject){call_nothing, host};
    MUST(oph_connect(options, &host->connection, &err));
    MUST(oph_bind(host->connection, "nothing", NULL, 0, &host->op, &err));
    for (size_t i = 0; i < OPH_COUNT(host->tensors); i++)
        MUST(oph_tensor_new(host->connection, OPH_FLOAT32, 1, &n_floats, &host->tensors[i], &err));
    call_nothing(host);
}

void host_open(struct host *host, int64_t n_floats)
{
    open_with(host, OPH_CONNECT_OPTIONS(.plugins = (const char *[]){BENCH_OPS}, .n_plugins = 1),
              n_floats);
}

void host_join(struct host *host, const char *address, int64_t n_floats)
{
    open_with(host, OPH_CONNECT_OPTIONS(.address = address), n_floats);
}

void host_close(struct host *host)
{
    for (size_t i = 0; i < OPH_COUNT(host->tensors); i++)
        oph_tensor_free(host->tensors[i]);
    oph_op_free(host->op);
    oph_disconnect(host->connection);
}

json_t *status_of(oph_connection *connection)
{
    oph_error err;
    OPH_AUTO_FREE char *text = NULL;
    MUST(oph_daemon_status(connection, &text, &err));
    return json_loads(text, 0, NULL);
}

double memory_mib(json_int_t pid, const char *key)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%lld/status", pid);
    FILE *file = fopen(line, "re");
    double kib = -1;
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            kib = strtod(line + strlen(key), NULL);
    INSIST(file && fclose(file) == 0 && kib >= 0, "cannot read %s of process %lld", key, pid);
    return kib / 1024;
}
