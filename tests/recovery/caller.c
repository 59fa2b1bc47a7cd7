/* Calls in both ways, for the tests of recovery. */
#include "caller.h"

const oph_tensor *board_new(oph_connection *connection)
{
    oph_tensor *board = test_shared(connection, OPH_UINT8, SHAPE(sizeof(struct board)));
    memset(board->data, 0, sizeof(struct board));
    return board;
}

struct caller caller_new(oph_connection *connection, const char *op, enum way way,
                         const oph_tensor *board)
{
    return (struct caller){.op = test_bind(connection, op), .way = way, .board = board};
}

/* Executes the call, unless there is an out_call to submit it to. */
static oph_status send_call(struct caller *caller, int64_t argument, oph_call **out_call)
{
    caller->argument = argument;
    oph_tensor x = oph_tensor_wrap(&argument, OPH_INT64, 0, NULL);
    oph_tensor y = oph_tensor_wrap(&caller->result, OPH_INT64, 0, NULL), *outputs[] = {&y};
    const oph_tensor *inputs[] = {&x, caller->board};
    size_t n_inputs = caller->board ? 2 : 1;
    const oph_call_options *options =
        OPH_CALL_OPTIONS(.timeout_s = caller->timeout_s, .version = caller->version);
    return out_call ? oph_submit(caller->op, inputs, n_inputs, outputs, 1, options, out_call,
                                 &caller->err)
                    : oph_execute(caller->op, inputs, n_inputs, outputs, 1, options, &caller->err);
}

oph_call *call_submit(struct caller *caller, int64_t argument)
{
    oph_call *submitted = NULL;
    REQUIRE(send_call(caller, argument, &submitted) == OPH_OK, "%s", caller->err.message);
    return submitted;
}

oph_status call_collect(struct caller *caller, oph_call *submitted)
{
    return caller->status = oph_wait(submitted, NULL, &caller->err);
}

oph_status call(struct caller *caller, int64_t argument)
{
    oph_call *submitted = NULL;
    caller->status = send_call(caller, argument, caller->way == SUBMIT ? &submitted : NULL);
    return submitted ? call_collect(caller, submitted) : caller->status;
}

int64_t number_of(const struct caller *caller)
{
    REQUIRE(caller->status == OPH_OK, "%s", caller->err.message);
    REQUIRE((uint32_t)caller->result == caller->argument, "the call of %lld got the result of %u",
            (long long)caller->argument, (uint32_t)caller->result);
    return caller->result >> NUMBER_SHIFT;
}

int64_t call_for_number(struct caller *caller, int64_t argument)
{
    call(caller, argument);
    return number_of(caller);
}

void call_until_number(struct caller *caller, int64_t number)
{
    WAIT_UNTIL(call_for_number(caller, 0) == number);
}

static void *call_on_thread(void *arg)
{
    struct caller *caller = arg;
    call(caller, caller->argument);
    return NULL;
}

void call_begin(struct caller *caller, int64_t argument)
{
    caller->argument = argument;
    REQUIRE(pthread_create(&caller->thread, NULL, call_on_thread, caller) == 0, "no thread");
}

oph_status call_end(struct caller *caller)
{
    pthread_join(caller->thread, NULL);
    return caller->status;
}
