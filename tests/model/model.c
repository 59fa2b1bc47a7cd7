/* Makes a test's calls in the way that is chosen, and checks what comes of them. */
#include "model.h"

oph_error err;
oph_connection *connection;
int way;
oph_tensor *results[MOST];

static size_t n_results;
static oph_tensor *new_results[MOST];
static struct {
    const char *name; /* NULL unless calls may find it by name */
    oph_op *op;
} bound[256];
static size_t n_bound;

static void drop_results(void)
{
    for (size_t i = 0; i < MOST; i++) {
        oph_tensor_free(new_results[i]);
        new_results[i] = results[i] = NULL;
    }
}

static void finish(void)
{
    drop_results();
    while (n_bound)
        oph_op_free(bound[--n_bound].op);
}

void model_use(oph_connection *chosen, int chosen_way)
{
    way = chosen_way;
    connection = chosen;
    atexit(finish);
}

void model_start(const char *plugins, int chosen_way)
{
    model_use(test_connect_private(plugins), chosen_way);
}

oph_op *bind_with(const oph_bind_options *options)
{
    REQUIRE(n_bound < COUNT(bound), "too many ops are bound");
    REQUIRE_OK(oph_bind_with(connection, options, &bound[n_bound].op, &err));
    return bound[n_bound++].op;
}

static oph_op *op_of(const struct request *request)
{
    if (request->op)
        return request->op;
    for (size_t i = 0; i < n_bound; i++)
        if (bound[i].name && strcmp(bound[i].name, request->name) == 0)
            return bound[i].op;
    oph_op *op = BIND(request->name);
    bound[n_bound - 1].name = request->name;
    return op;
}

static size_t count_inputs(const struct request *request)
{
    size_t count = MOST;
    while (count && !request->in[count - 1])
        count--;
    return count;
}

static oph_call_options options_of(const struct request *request)
{
    size_t n_attrs = 0;
    while (request->attrs[n_attrs].name)
        n_attrs++;
    return *OPH_CALL_OPTIONS(.attrs = request->attrs, .n_attrs = n_attrs,
                             .out_specs = request->out_specs,
                             .read_only_inputs = request->read_only,
                             .skipped_outputs = request->skipped);
}

static oph_status take_results(const struct request *request, oph_tensor **outputs,
                               oph_status status)
{
    drop_results();
    n_results = oph_op_output_count(op_of(request));
    for (size_t i = 0; i < n_results; i++) {
        results[i] = outputs[i];
        if (request->out[i])
            REQUIRE(outputs[i] == request->out[i], "the given output %zu was replaced", i);
        else
            new_results[i] = outputs[i];
        REQUIRE(status == OPH_OK || !new_results[i], "a failed call left output %zu", i);
    }
    require_guards();
    return status;
}

oph_status start_call(const struct request *request, oph_call **out_call)
{
    oph_op *op = op_of(request);
    oph_call_options options = options_of(request);
    return oph_submit(op, request->in, count_inputs(request), request->out, oph_op_output_count(op),
                      &options, out_call, &err);
}

oph_status finish_call(const struct request *request, oph_call *started)
{
    oph_tensor *outputs[MOST];
    memcpy(outputs, request->out, sizeof outputs);
    return take_results(request, outputs, oph_wait(started, outputs, &err));
}

oph_status call(const struct request *request)
{
    if (way & SUBMITTED) {
        oph_call *started;
        return start_call(request, &started) ?: finish_call(request, started);
    }
    oph_op *op = op_of(request);
    oph_call_options options = options_of(request);
    oph_tensor *outputs[MOST];
    memcpy(outputs, request->out, sizeof outputs);
    return take_results(request, outputs,
                        oph_execute(op, request->in, count_inputs(request), outputs,
                                    oph_op_output_count(op), &options, &err));
}

char *show_results(void)
{
    char *text = "";
    for (size_t i = 0; i < n_results; i++)
        text = test_format("%s%s%s", text, i ? " | " : "", show(results[i]));
    return text;
}

void require_text(const char *file, int line, const char *got, const char *expected)
{
    if (strcmp(got, expected) != 0)
        test_fail(file, line, "got `%.1500s`, expected `%.1500s`", got, expected);
}

void require_status(const char *file, int line, oph_status got, oph_status expected,
                    const char *parts)
{
    if (got != expected)
        test_fail(file, line, "got %s, expected %s: %s", oph_status_name(got),
                  oph_status_name(expected), got ? err.message : "");
    while (*parts) {
        const char *end = strstr(parts, " & ") ?: strchr(parts, 0);
        const char *part = test_format("%.*s", (int)(end - parts), parts);
        if (!strstr(err.message, part))
            test_fail(file, line, "expected `%s` in: %s", part, err.message);
        parts = *end ? end + 3 : end;
    }
}
