"""Tensors whose sizes an op decides as the graph runs."""

import numpy as np
import pytest

import ophost
from graph_support import DEVICES, define_graph_ops
from ophost import graph
from support import assert_refused, assert_same, floats, wait_until

PAIRS = """@kernel
def pair_sums(a, b):
    y = output_tensor((len(a), len(b) + 1), a.dtype)
    for i in range(len(a)):
        row = allocate((len(b) + 1,), a.dtype)
        row[0] = a[i]
        for k in range(len(b)):
            row[k + 1] = row[k] + b[k]
        for k in range(len(b) + 1):
            y[i, k] = row[len(b) - k]
    return y
"""
SIZES = [5, 300, 2, 40, 0, 700, 700]


def mixed(count):
    return np.random.default_rng(count).integers(-8, 9, count).astype("float32")


def assert_all_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got.numpy() if isinstance(got, ophost.Tensor) else got, np.asarray(wanted))


@pytest.mark.parametrize("device", DEVICES)
def test_a_decided_size_feeds_standard_ops_kernels_and_other_ops(device_host, device):
    ops, pair_sums = define_graph_ops(device_host), device_host.compile(PAIRS)

    def function(x, lib):
        kept, marks = ops.above(x - 1)
        again, _ = ops.above(kept * 2 - 5)
        both = lib.concat([again, x, kept])
        halves = lib.split(lib.concat([kept, -kept]), 2)
        return (
            kept + 1,
            both,
            both.sum() + marks.astype("float32"),
            pair_sums(kept, again),
            ops.copy(halves[0] * halves[1]),
            kept,
            kept,
        )

    fused = device_host.fuse(lambda x: function(x, graph))
    for x in map(mixed, SIZES):
        expected = function(x, np)
        assert_all_same(fused(x, device=device), expected)
        assert_all_same(fused.submit(x, device=device).result(), expected)
        if device != "cpu":
            assert_all_same(fused(device_host.tensor(x, device)), expected)


def test_it_is_the_same_unfused_and_profiled(host):
    kept, _ = define_graph_ops(host).above(graph.lazy(mixed(50)))
    y = (kept - kept.max()) * 2
    expected = mixed(50)[mixed(50) > 0]
    assert y.shape == (None,)
    assert_same(host.evaluate(y, fuse=False), (expected - expected.max()) * 2)
    assert host.profile(y).seconds(y) > 0


@pytest.mark.parametrize("device", DEVICES)
def test_the_graph_runs_once_however_little_room_its_results_had(device_host, device):
    ramp = define_graph_ops(device_host).ramp

    def function(counts):
        y, runs = ramp(counts.sum())
        return y * 2, runs, counts + 1

    fused, counts = device_host.fuse(function), [3, 1000, 0, 5000, 7, 20_000, 20_001]
    futures = [fused.submit(np.int64([n, 0]), device=device) for n in counts]
    results = [future.result() for future in futures]
    results += [fused(np.int64([0, 4 * n]), device=device) for n in counts]
    inputs = [[n, 0] for n in counts] + [[0, 4 * n] for n in counts]
    for runs, (actual, given) in enumerate(zip(results, inputs, strict=True), 1):
        assert_all_same(actual, [floats(sum(given)) * 2, runs, np.int64(given) + 1])
    assert_refused(lambda: fused(np.int64([-1, 0]), device=device), '"ramp"', "negative")


def test_results_that_nobody_fetched_go_to_no_other_call(host):
    ramp = define_graph_ops(host).ramp
    fused = host.fuse(lambda count: ramp(count)[0] + 1)
    for count in 100, 1000, 10_000:
        fused.submit(np.int64(count)).cancel()
        assert_same(fused.submit(np.int64(count + 1)).result(), floats(count + 1) + 1)


def submit_and_leave_uncollected(host, fused, count):
    """The graph has run by then, with no room for its result."""
    flag = host.empty(1, "int64")
    flag[:] = 0
    future = fused.submit(np.int64(count), out=(None, flag))
    wait_until(lambda: flag[0])
    return future


def test_results_that_wait_for_room_outlast_a_reload_and_are_never_made_twice(host):
    def function(count):
        y, runs = host.ops.ramp(count)
        return y, host.ops.copy(runs + np.int64([0]))

    define_graph_ops(host)
    fused = host.fuse(function)
    assert [fused(np.int64(0))[1] for _ in range(2)] == [1, 2]
    future = submit_and_leave_uncollected(host, fused, 1000)
    define_graph_ops(host, "/* edited */")
    assert fused(np.int64(0))[1] == 1
    assert_all_same(future.result(), [floats(1000), [3]])

    future = submit_and_leave_uncollected(host, fused, 100_000)
    with pytest.raises(ophost.OpCrashed, match='op "ramp"'):
        fused(np.int64(13))
    with pytest.raises(ophost.OpCrashed, match="bystander"):
        future.result()


def test_values_give_a_rank_where_they_are_at_hand(host):
    fused = host.fuse(lambda shape: host.ops.zeros(shape) + 1)
    for shape in [2, 1], [3, 4], [2, 3, 4], [0, 5]:
        assert_same(fused(np.int64(shape)), np.ones(shape, "int64"))
    computed = graph.lazy(np.int64([1, 2])) + 1
    assert_refused(lambda: host.ops.zeros(computed), '"zeros"', "rank", "out_shape")
    assert host.evaluate(host.ops.zeros(computed, out_shape=(None, None))).shape == (2, 3)
    assert_refused(lambda: host.evaluate(host.ops.zeros(computed, out_shape=(None,))), "rank")
    assert_refused(lambda: host.evaluate(host.ops.zeros(computed, out_shape=(2, 4))), "infers 3")


@pytest.mark.parametrize("device", DEVICES[1:])
def test_an_op_on_a_device_gets_computed_values_on_the_host(device_host, device):
    device_host.define(
        {
            "code": "#include <ophost/op.h>\n"
            "int sized(oph_context *c, const oph_tensor *n, oph_tensor *y) { return 0; }\n"
            "int size_of(oph_context *c, const oph_tensor *n, oph_tensor *y)\n"
            "{ y->shape[0] = *(int64_t *)n->data; return 0; }",
            "ops": {
                "sized": {
                    "inputs": {"n": {"type": "int64[]", "values": True}},
                    "outputs": {"y": {"type": "int32[?]", "init": 7}},
                    "infer": "size_of",
                    "devices": {device: {}},
                }
            },
        }
    )
    y = device_host.ops.sized(graph.lazy(np.int64(2)) * 3) + 1
    for where in device, "cpu":
        assert device_host.evaluate(y, device=where).tolist() == [8] * 6


def test_sizes_that_must_agree_are_checked_once_they_are_known(host):
    above = define_graph_ops(host).above
    fused = host.fuse(lambda x, y, w: above(x)[0] * above(y)[0] + w)
    x, y = np.float32([1, -1, 2, 3]), np.float32([-1, 4, 5, 6, -1])
    assert fused(x, y, floats(3)).tolist() == [4, 11, 20]
    assert_refused(lambda: fused(x, y, floats(4)), "differ")
    assert_refused(lambda: fused(x, abs(y), floats(3)), "differ")
    assert_refused(lambda: fused(np.float32([1, 0, 0, 0]), y, floats(3)), "differ")
    assert fused(x, y, floats(1)).tolist() == [4, 10, 18]
    none, _ = above(graph.lazy(-abs(x)))
    assert_refused(lambda: host.evaluate(none.max()), "empty axis")
    assert_refused(lambda: host.evaluate(host.ops.top_k(none, k=1)), '"top_k"', "k <= N")
    assert_refused(lambda: graph.split(none, [1]), "count of pieces")


@pytest.mark.parametrize("device", DEVICES)
def test_out_must_have_the_size_that_is_decided(device_host, device):
    above = define_graph_ops(device_host).above
    fused = device_host.fuse(lambda x: (x * 2, above(x)[0] + 1))
    x = device_host.empty(200)
    x[:] = floats(200) - 9
    out = np.zeros(190, "float32")
    assert_refused(lambda: fused(x, out=(None, out[:-1]), device=device), "189", "190")
    assert fused(x, out=(None, out), device=device)[1] is out
    assert_same(out, floats(190) + 2)
    assert_all_same(fused(x, out=(x, None), device=device), [floats(200) * 2 - 18, out])


def test_an_input_that_is_also_out_stays_whole_for_a_second_trace(host):
    above = define_graph_ops(host).above

    @host.fuse
    def fused(x, w):
        doubled = x * 2
        return doubled, above(doubled)[0] + w, above(w)[0]

    x = host.empty(100)
    x[:] = floats(100) - 97
    fused(x, floats(2))
    assert fused(x, floats(1), out=(x, None, None))[1].tolist() == [2, 4]


def test_gradients_pass_over_and_through_a_decided_size(host):
    above = define_graph_ops(host).above
    x, w = graph.lazy(np.float32([1, -1, 3, 8])), graph.lazy(np.float32(2))
    kept, _ = above(x)
    dw, dkept = host.evaluate(graph.grad((kept * w).mean(), [w, kept]))
    assert dw == pytest.approx(4) and dkept.tolist() == pytest.approx([2 / 3] * 3)


def test_a_gradient_may_have_a_decided_size_where_its_tensor_has_a_known_one(host):
    ops, x = define_graph_ops(host), graph.lazy(np.float32([1, -1, 3]))
    kept, _ = ops.above(x)
    assert host.evaluate(graph.grad(kept * kept, kept, np.float32([1, 2]))).tolist() == [2, 12]
    assert_refused(lambda: host.evaluate(graph.grad(kept * kept, kept, floats(3))), "differ")
    assert_refused(lambda: graph.grad(kept, kept, floats(2, 1)), "float32[2, 1]")

    graph.register_gradient(ops.copy, lambda x, upstream: ops.above(upstream * 2)[0])
    y = ops.copy(x)
    assert host.evaluate(graph.grad(y, x, floats(3) + 1)).tolist() == [2, 4, 6]
    assert_refused(lambda: host.evaluate(graph.grad(y, x, floats(3))), "differ")


def test_a_rule_that_decides_a_size_need_not_be_reached(host):
    above, x = define_graph_ops(host).above, graph.lazy(np.float32([1, -1, 3]))
    graph.register_gradient(above, lambda x, upstream, _, limit: x + above(upstream)[0].sum())
    y = graph.floor(above(x)[0]).sum() + (x * x).sum()
    assert host.evaluate(graph.grad(y, x)).tolist() == [2, -2, 6]


def test_a_call_that_is_refused_half_way_is_not_made_again(host):
    ramp = define_graph_ops(host).ramp

    @host.fuse
    def fused(counts, w):
        y, runs = ramp(counts.sum())
        return y + w, runs

    assert fused(np.int64([1, 1]), floats(2))[1] == 1
    assert fused.submit(np.int64([1, 1]), floats(2)).result()[1] == 2
    assert_refused(lambda: fused(np.int64([1, 2]), floats(2)), "differ")
    assert fused(np.int64([1, 1]), floats(2))[1] == 4
