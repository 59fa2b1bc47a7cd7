/* Stateful ops through the gateway: a state is one peer's unbroken own, or it is reported lost. */
#include "daemon/gateway/states.h"
#include "model.h"

#include <signal.h>

static int start(void)
{
    await_ready(START_DAEMON("--plugins", MODEL_OPS));
    return peer_open();
}

static const char *open_tally(int peer, const char *more)
{
    return text_of(ASK(peer, "{'call': 'open', 'op': 'tally'%s}", more), "state");
}

static json_t *add(int peer, const char *state, int amount)
{
    return ASK(peer, EXECUTE("tally") "'state': '%s', 'inputs': [" INLINE("", "%02x") "]}", state,
               amount);
}

static void require_total(const json_t *reply, int total)
{
    require_outputs(reply, test_format("[" INLINE("", "%02x") "]", total));
}

static void require_lost(int peer, const char *state)
{
    for (int again = 0; again < 2; again++)
        require_refusal(add(peer, state, 1), "state_lost", "open a new one");
}

static void close_state(int peer, const char *state)
{
    ck_assert_str_eq(show(ASK(peer, "{'call': 'close', 'state': '%s'}", state)), "{}");
}

static size_t count_workers(int peer)
{
    return json_array_size(json_object_get(ASK(peer, "{'call': 'status'}"), "workers"));
}

TEST(each_state_keeps_its_own_total_until_it_is_closed)
{
    int peer = start(), other = peer_open();
    const char *a = open_tally(peer, ""), *b = open_tally(peer, ", 'attrs': {'start': 100}");
    require_refusal(ASK(peer,
                        EXECUTE("tally") "'state': '%s', 'attrs': {'start': 1}, 'inputs': [" INLINE(
                            "", "01") "]}",
                        a),
                    "invalid_argument", "attribute");
    for (int i = 1; i <= 3; i++) {
        require_total(add(i % 2 ? peer : other, a, 1), i);
        require_total(add(peer, b, 2), 100 + 2 * i);
    }
    require_refusal(ASK(peer, EXECUTE("bump") "'state': '%s'}", a), "invalid_argument",
                    "opened for op \"tally\"");
    json_t *reply = add(peer, a, 1);
    require_total(reply, 4);
    ck_assert_ptr_null(json_object_get(reply, "inputs")); /* the mutable one is absent */

    close_state(other, a);
    close_state(other, a);
    require_lost(peer, a);
    require_total(add(peer, open_tally(peer, ""), 9), 9);
    require_lost(peer, a);
    require_lost(peer, "");
    require_total(add(peer, b, 0), 106);

    require_refusal(ASK(peer, EXECUTE("tally") "'inputs': [" INLINE("", "01") "]}"),
                    "invalid_argument", "call \"open\" first");
    require_refusal(ASK(peer, "{'call': 'open', 'op': 'bump'}"), "invalid_argument",
                    "not stateful");
    require_refusal(ASK(peer, "{'call': 'open', 'op': 'tally', 'attrs': {'stat': 1}}"),
                    "invalid_argument", "start");
}

TEST(a_crash_or_a_restart_loses_a_state_for_good)
{
    int peer = start();
    const char *crashing = open_tally(peer, ""), *bystander = open_tally(peer, "");
    require_total(add(peer, crashing, 1), 1);
    require_total(add(peer, bystander, 5), 5);
    require_refusal(add(peer, crashing, 255), "op_crashed", "SIGABRT");
    require_lost(peer, crashing);
    require_total(add(peer, bystander, 5), 10);

    pid_t gateway = gateway_pid();
    ck_assert(gateway > 1 && kill(gateway, SIGKILL) == 0);
    require_lost(peer, bystander);
    require_total(add(peer, open_tally(peer, ""), 1), 1);
    require_lost(peer, bystander);
}

static void load_tally(int peer, const char *name, const char *more)
{
    test_write(test_format("%s/model.c", name), test_read(MODEL_OPS "/model.c", NULL));
    test_write(
        test_format("%s/ophost.yaml", name),
        test_format(
            "sources: [model.c]\nflags: -O0\nops:\n  %s: {function: tally, %s, attrs: {start: int "
            "= 0}, "
            "inputs: {x: 'uint8[]', gate: {type: 'uint8[]', optional: true, mutable: true}}, "
            "outputs: {total: 'uint8[]'}, create: tally_create, destroy: tally_destroy}\n",
            name, more));
    REQUIRE_CONTAINS(show(ASK(peer, "{'call': 'load', 'path': '%s'}", test_path(name))), "serving");
}

TEST(only_a_reload_of_its_own_plugin_loses_a_state)
{
    await_ready(START_DAEMON(NULL));
    int peer = peer_open();
    const char *plain = EXECUTE("tally") "'inputs': [" INLINE("", "00") "]}";
    load_tally(peer, "tally", "stateful: false");
    require_total(ASK(peer, "%s", plain), 0);
    load_tally(peer, "tally", "stateful: true");
    require_refusal(ASK(peer, "%s", plain), "invalid_argument", "is stateful");

    const char *state = open_tally(peer, "");
    require_total(add(peer, state, 1), 1);
    load_tally(peer, "other", "stateful: true");
    require_total(add(peer, state, 1), 2);
    load_tally(peer, "tally", "stateful: true, doc: Edited.");
    require_lost(peer, state);
}

TEST(a_state_is_opened_only_with_its_required_attributes)
{
    test_write(
        "strict/ophost.yaml",
        "code: |\n"
        "  #include <ophost/op.h>\n"
        "  void *make(oph_context *ctx, int64_t n) { return \"\"; }\n"
        "  int strict(oph_context *ctx, oph_tensor *y, int64_t n) { return 0; }\n"
        "ops:\n"
        "  strict: {outputs: {y: 'uint8[]'}, attrs: {n: int}, create: make, stateful: true}\n");
    await_ready(START_DAEMON("--plugins", "strict"));
    int peer = peer_open();
    require_refusal(ASK(peer, "{'call': 'open', 'op': 'strict'}"), "invalid_argument",
                    "attribute \"n\" is missing");
    REQUIRE_CONTAINS(show(ASK(peer, "{'call': 'open', 'op': 'strict', 'attrs': {'n': 1}}")),
                     "{\"state\": ");
}

TEST(a_state_takes_one_call_at_a_time_and_is_closed_after_it)
{
    int peer = start(), slow = peer_open();
    const char *state = open_tally(peer, "");
    volatile uint8_t *gate = shm_make("gate", 1);
    const char *held = EXECUTE("tally") "'state': '%s', 'inputs': [" INLINE("", "07") ", " SHARED(
        "", "gate", 0) "]}";
    SEND(slow, held, state);
    WAIT_UNTIL(*gate);
    require_refusal(add(peer, state, 1), "limit_exceeded", "one call at a time");
    close_state(peer, state);
    require_lost(peer, state);
    *gate = 0;
    require_total(peer_receive(slow), 7);
    WAIT_UNTIL(count_workers(peer) == 0);
}

TEST(states_are_capped_and_idle_ones_end)
{
    int peer = start();
    const char *forgotten = open_tally(peer, ", 'idle_timeout': 0.05");
    WAIT_UNTIL(count_workers(peer) == 0);
    require_lost(peer, forgotten);

    const char *last = NULL;
    for (int i = 0; i < OPH_MAX_STATES; i++)
        last = open_tally(peer, "");
    require_refusal(ASK(peer, "{'call': 'open', 'op': 'tally'}"), "limit_exceeded", "close one");
    close_state(peer, last);
    require_total(add(peer, open_tally(peer, ""), 3), 3);
}
