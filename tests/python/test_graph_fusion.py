"""What fuses and what does not, and fused functions."""

import pickle
import re

import numpy as np
import pytest

import ophost
from ophost import graph
from random_graphs import leaky, mirrored, running
from support import assert_refused, assert_same, floats


def normal(*shape):
    return np.random.default_rng(len(shape) + sum(shape)).normal(size=shape).astype("float32")


def lstm_cell(gates, c, forget_bias=1.0, m=graph):
    i, j, f, o = m.split(gates, 4, axis=1)
    i, f, o = (
        graph.sigmoid(x) if m is graph else 1 / (1 + np.exp(-x)) for x in (i, f + forget_bias, o)
    )
    new_c = c * f + i * m.tanh(j)
    return new_c, m.tanh(new_c) * o


def rms_norm(x, weight, m=graph):
    return x / m.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight


def softmax(x, m=graph):
    e = m.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def through_concat(a, b, m=graph):
    return m.tanh((m.concatenate if m is np else m.concat)([a * 2, m.exp(b) - a], 1)) + 1


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lstm_cell, [(300, 4 * 650), (300, 650)]),
        (rms_norm, [(3, 200, 515), (515,)]),
        (softmax, [(700, 333)]),
        (through_concat, [(400, 257), (400, 257)]),
        (lambda a, b, c, m=graph: m.sin(a) * m.exp(b) + c * 2, [(300, 500), (300, 1), (500,)]),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_these_are_one_loop(device_host, function, shapes, device):
    inputs, fused = [normal(*shape) for shape in shapes], device_host.fuse(function)
    np.testing.assert_allclose(fused(*inputs, device=device), function(*inputs, m=np), 2e-5, 2e-6)
    assert len(fused.explain(*inputs).steps) == 1
    code = fused.op(*inputs).source(*inputs, device=device)
    assert "oph_stage2" not in code and "serial" not in code and "scratch" not in code


def test_the_lstm_cell_is_one_kernel_backwards_too(host):
    inputs = [*map(graph.lazy, (normal(5, 28), normal(5, 7)))]
    backward = host.fuse(lambda g, c, dc, dh: graph.grad(lstm_cell(g, c), [g, c], [dc, dh]))
    arrays = normal(5, 28), *[normal(5, 7)] * 3
    code = backward.op(*arrays).source(*arrays)
    assert "oph_stage2" not in code and "serial" not in code and "vector code" in code
    assert len(host.explain(graph.grad(lstm_cell(*inputs), inputs)).steps) == 1


def test_a_users_kernel_fuses_on_both_sides(host):
    x, y = normal(9, 40), normal(40, 9).T
    result = host.compile(leaky)(graph.sin(x), graph.lazy(y) * 2).sum(1)
    assert len(host.explain(result).steps) == 1
    np.testing.assert_allclose(host.evaluate(result), leaky(np.sin(x), y * 2).sum(1), 1e-5, 1e-5)


def test_explain_says_why_the_rest_does_not_fuse(host, tmp_path):
    a = graph.lazy(floats(4, 6))
    for result, n_steps, reason in [
        (host.compile(mirrored)(a * 2), 2, "takes it whole"),
        (host.compile(running)(a) + 1, 2, "not one nest"),
        (host.ops.softmax(a) + 1, 2, "not written in the kernel language"),
        (a - a.mean(0), 2, "again for each index"),
        (a * graph.tanh(floats(6)), 2, "again for each index"),
        (graph.concat([a, a * 2]).sum(0), 2, "side by side"),
    ]:
        plan = host.explain(result, graphviz=tmp_path / "plan.dot")
        assert len(plan.steps) == n_steps and reason in str(plan), plan
    assert re.search(r"v\d = concat\(x0, v\d\) at test_graph_fusion.py:\d+", str(plan))
    dot = (tmp_path / "plan.dot").read_text()
    assert dot.count("subgraph cluster_") == 2 and re.search(r'"x0" -> "v\d"', dot)
    plan = host.explain(graph.tanh(a * 2 + 1), fuse=False)
    assert len(plan.steps) == 3 and set(plan.stored.values()) == {"fusion is off"}


def test_equal_nodes_are_computed_once_and_unused_ones_not_at_all(host):
    a = graph.lazy(floats(4, 6))
    first, _unused = graph.split(graph.exp(a * 2) + graph.exp(a * 2), 2)
    assert len(host.explain(first, fuse=False).steps) == 4
    assert len(host.explain(host.ops.softmax(a) + host.ops.softmax(a)).steps) == 2
    # Its gradient needs no value of the division, which would fail.
    zero = graph.lazy(np.int32([0]))
    assert_same(
        host.evaluate(graph.grad(a + (1 // zero).astype("float32"), a)), np.ones((4, 6), "float32")
    )


def test_memory_between_steps_is_used_again(host):
    def chain(x):
        for _ in range(30):
            x = x + 1
        return x

    unfused = host.fuse(chain, fuse=False)
    assert_same(unfused(floats(50)), floats(50) + 30)
    assert unfused.op(floats(50)).source().count("oph_scratch(") == 2


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_profile_gives_each_nodes_time(device_host, device):
    a = graph.tanh(floats(8, 8))
    b = device_host.ops.softmax(a)
    plan = device_host.profile(b * 2, fuse=False, device=device)
    assert [step.kind for step in plan.steps] == ["loop", "call", "loop"]
    assert plan.seconds(b) == plan.steps[1].seconds > 0 and "µs" in str(plan)


def test_a_function_is_traced_once_for_each_signature(host):
    traces = []

    @host.fuse
    def scaled(x, y, factor=2):
        traces.append(x.dtype)
        return x * factor + y

    for shape in (3, 4), (5, 2), (3, 4), (70, 9):
        assert_same(scaled(floats(*shape), floats(shape[1])), floats(*shape) * 2 + floats(shape[1]))
    assert len(traces) == 1
    for _ in range(2):
        assert_same(scaled(floats(3, 4), floats(3, 1)), floats(3, 4) * 2 + floats(3, 1))
        assert_same(scaled(np.int8([1, 2]), np.int8([3, 4])), np.int8([5, 8]))
        assert_same(scaled(floats(2), floats(2), factor=0.5), floats(2) * 1.5)
        assert_same(scaled(floats(2), 7), floats(2) * 2 + 7)
    assert len(traces) == 5
    with pytest.raises(ophost.InvalidArgument, match=r"\(3, 4\) and \(5,\)") as caught:
        scaled(floats(3, 4), floats(5))
    assert any("return x * factor + y" in str(entry.statement) for entry in caught.traceback)


def test_a_function_that_reads_a_shape_is_right_for_each(host):
    fused = host.fuse(lambda x: x.sum() / x.shape[0])
    assert [float(fused(np.ones(n))) for n in (2, 5, 2, 9)] == [1, 1, 1, 1]


def test_sizes_that_change_what_is_broadcast_get_a_graph_of_their_own(host):
    fused = host.fuse(lambda x, y: graph.split(x, 2)[1] + y)
    for n in 6, 2, 6, 2:
        assert_same(fused(floats(n), floats(3)), np.split(floats(n), 2)[1] + floats(3))


def twice(x):
    return (x * 2,)


def test_a_fused_function_is_like_an_op(host):
    weight, out = floats(3), host.empty(3)
    fused = host.fuse(lambda x: x * weight)
    assert fused(floats(3), out=out) is out and out.tolist() == [0, 1, 4]
    weight[2] = 10
    assert fused.submit(floats(3)).result().tolist() == [0, 1, 20]
    assert_same(host.fuse(lambda x: fused(x) + 1)(floats(3)), np.float32([1, 2, 21]))
    (y,) = pickle.loads(pickle.dumps(host.fuse(twice)))(floats(3))
    assert_same(y, pickle.loads(pickle.dumps(host.fuse(twice).op(y)))(floats(3)))
    assert_refused(lambda: host.fuse(lambda x: 3)(floats(3)), "expected a lazy tensor")
    assert_refused(lambda: host.fuse(lambda x, timeout=1: x), '"timeout"', "rename")
    assert_refused(lambda: host.fuse(lambda x, layer: x)(floats(3), object()), "constants")
    assert_refused(lambda: fused([floats(3)]), "argument of its own")
    (y,) = host.fuse(twice).submit(floats(3)).result()
    assert_same(y, host.fuse(twice)(floats(3))[0])


def test_a_method_is_fused_only_with_its_object(host):
    class Layer:
        gain = 3

        def forward(self, x):
            return x * self.gain

    assert_refused(lambda: host.fuse(Layer.forward), "method", "host.fuse(self.method)")
    assert host.fuse(Layer().forward)(floats(2)).tolist() == [0, 3]


def test_one_build_serves_all_sizes_and_numbers(host):
    ops = {host.fuse(lambda x, k=k: x * k).op(floats(n, 3)).name for n, k in [(2, 0.5), (9, 7.0)]}
    assert len(ops) == 1


def test_graphs_that_are_long_unused_are_dropped(host):
    kept = host.fuse(lambda x: x - 1)
    kept(np.int8([1]))
    for k in range(70):
        assert host.fuse(lambda x, k=k: x + k)(np.int8([1])) == k + 1
    assert sum(op["name"].startswith("graph_") for op in host.list()) <= 66
    assert kept(np.int8([5])) == 4 and host.evaluate(graph.lazy(np.int8([1])) + 0) == 1
