/* A request with an id and an epoch runs at most once. */
#include "peer.h"

#include <signal.h>

static char *marked(const char *id, const char *epoch)
{
    return hold_request("gate", test_format(", 'id': '%s', 'epoch': '%s'", id, epoch));
}

TEST(a_copy_gets_the_first_reply_on_any_socket)
{
    START_READY(NULL);
    int first = peer_open(), second = peer_open();
    struct gate *gate = gate_make("gate", false);
    const char *epoch = peer_epoch(first), *request = marked("a", epoch);
    peer_send(first, request);
    WAIT_UNTIL(gate->n_runs);
    peer_send(second, request);
    require_service(peer_open());
    gate->is_open = true;
    require_run(peer_receive(first), 1);
    require_run(peer_receive(second), 1);
    json_t *reply = ASK(peer_open(), "%s", request);
    require_run(reply, 1);
    ck_assert_str_eq(text_of(reply, "epoch"), epoch);
    require_run(ASK(first, "%s", marked("b", epoch)), 2);
    ck_assert_int_eq(gate->n_runs, 2);
}

TEST(an_id_that_is_used_again_never_gets_the_other_requests_reply)
{
    START_READY(NULL);
    int peer = peer_open();
    require_outputs(ASK(peer, "%s", scalar_request("count", 1, ", 'id': 'a'")),
                    "[{'dtype': 'int64', 'shape': [], 'data': 'x:0100000000000000'}]");
    require_refusal(ASK(peer, "%s", scalar_request("count", 2, ", 'id': 'a'")), "invalid_argument",
                    "different request");
}

TEST(an_op_slower_than_the_resend_timer_runs_once)
{
    START_READY(NULL);
    int peer = peer_open(), other = peer_open();
    struct gate *gate = gate_make("gate", false);
    const char *request = marked("slow", peer_epoch(peer));
    peer_set(peer, NN_REQ, NN_REQ_RESEND_IVL, 5);
    peer_send(peer, request);
    WAIT_UNTIL(gate->n_runs);
    ASK(other, "%s", scalar_request("sleep_ms", 300, "")); /* some 60 copies are sent meanwhile */
    gate->is_open = true;
    require_run(peer_receive(peer), 1);
    require_service(other);
    ck_assert_int_eq(gate->n_runs, 1);
}

TEST(copies_without_an_id_do_not_pile_up_behind_a_slow_op)
{
    START_READY(NULL);
    int peer = peer_open();
    struct gate *gate = gate_make("gate", false);
    peer_set(peer, NN_REQ, NN_REQ_RESEND_IVL, 5);
    peer_send(peer, hold_request("gate", ""));
    WAIT_UNTIL(gate->n_runs);
    ASK(peer_open(), "%s", scalar_request("sleep_ms", 300, ""));
    /* A copy that crossed the reply would be a new request, so let the last one arrive first. */
    peer_set(peer, NN_REQ, NN_REQ_RESEND_IVL, 60000);
    ASK(peer_open(), "%s", scalar_request("sleep_ms", 300, ""));
    ck_assert_int_eq(gate->n_runs, 1);
    gate->is_open = true;
    require_run(peer_receive(peer), 1);
    require_service(peer);
    ck_assert_int_eq(gate->n_runs, 1);
}

TEST_EACH(a_restart_of_the_gateway_or_the_daemon_does_not_run_it_again, 2)
{
    pid_t daemon = START_READY(NULL);
    int peer = peer_open();
    struct gate *gate = gate_make("gate", false);
    const char *epoch = peer_epoch(peer);
    peer_send(peer, marked("a", epoch));
    WAIT_UNTIL(gate->n_runs);
    if (_i) {
        test_daemon_stop(daemon, SIGKILL);
        START_READY(NULL);
    } else {
        kill(gateway_pid(), SIGKILL);
    }
    json_t *reply = peer_receive(peer); /* to the copy that REQ sends once it has reconnected */
    require_refusal(reply, "state_lost", "may have run");
    ck_assert_int_eq(gate->n_runs, 1);
    ck_assert_str_ne(text_of(reply, "epoch"), epoch);
    gate->is_open = true;
    require_run(ASK(peer, "%s", marked("b", text_of(reply, "epoch"))), 2);
}

TEST(a_call_that_was_refused_as_not_run_never_runs)
{
    START_READY("--gateway-calls", "1");
    int holder = peer_open(), peer = peer_open();
    struct gate *busy = gate_make("busy", false), *gate = gate_make("gate", true);
    peer_send(holder, hold_request("busy", ""));
    WAIT_UNTIL(busy->n_runs);
    const char *request = hold_request(
        "gate", test_format(", 'timeout': 0.2, 'id': 'a', 'epoch': '%s'", peer_epoch(peer)));
    require_refusal(ASK(peer, "%s", request), "timeout", "did not run");
    busy->is_open = true;
    require_run(peer_receive(holder), 1);
    require_refusal(ASK(peer, "%s", request), "timeout", "did not run");
    ck_assert_int_eq(gate->n_runs, 0);
}
