"""Ops of the catalogue as nodes: their forms, devices, failures and reloads."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import ophost
from graph_support import define_graph_ops, define_widen
from kernel_support import needs_cuda
from ophost import graph
from support import (
    OPS,
    alive,
    assert_refused,
    assert_same,
    floats,
    parent_of,
    wait_until,
    worker_pid,
)

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


def test_c_ops_of_several_plugins_run_between_the_loops_in_one_call(host):
    def model(x, w):
        scaled = host.ops.scale(x + 1, w * 2, factor=0.01)
        values, indices = host.ops.top_k(host.ops.softmax(scaled), k=2)
        return graph.log(values), indices + 1

    fused = host.fuse(model)
    for rows, columns in (3, 5), (40, 9):
        x, w = floats(rows, columns), floats(columns)
        values, indices = host.ops.top_k(
            host.ops.softmax(host.ops.scale(x + 1, w * 2, factor=0.01)), k=2
        )
        actual = fused(x, w)
        np.testing.assert_allclose(actual[0], np.log(values), 1e-5, 1e-6)
        assert_same(actual[1], indices + 1)
    assert [step.kind for step in fused.explain(x, w).steps].count("call") == 3


def test_each_form_of_tensor_keeps_its_meaning(host):
    x, m = floats(6), floats(2, 3)
    a, ops = graph.lazy(x), host.ops
    first, second = ops.split(a * 2, sizes=[2, 4])
    least, most = ops.extremes(a, out=(None, ophost.SKIP))
    by_columns, stored = ops.columns(graph.lazy(m))
    pairs = [
        (ops.concat([second, first, x]), ops.concat([x[2:] * 2, x[:2] * 2, x])),
        (ops.bump(a) + a, ops.bump(x.copy()) + x),
        (ops.bump_all([a, first])[1], ops.bump(x[:2] * 2)),
        (ops.spoil(a) + a, ops.spoil(x) + x),
        (ops.count_items(None, a), ops.count_items(None, x)),
        (least, ops.extremes(x)[0]),
        (by_columns * 2, np.ascontiguousarray(ops.columns(m)[0]) * 2),
        (stored, ops.columns(m)[1]),
        (
            ops.mode.using(formats={"x": "NHWC"})(graph.cast(x[:3], "int32")),
            ops.mode.using(formats={"x": "NHWC"})(x[:3].astype("int32")),
        ),
    ]
    for actual, (_, expected) in zip(host.evaluate([y for y, _ in pairs]), pairs, strict=True):
        assert_same(actual, expected)
    assert most is None and x.tolist() == [0, 1, 2, 3, 4, 5]


def test_library_ops_are_nodes():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(4, 4)).astype("float32"), rng.normal(size=(4, 2)).astype("float32")
    with ophost.connect(plugins=[EXAMPLES / "gemm", EXAMPLES / "solve"]) as host:
        x, _ = host.ops.solve(a, graph.lazy(b) * 2)
        np.testing.assert_allclose(host.evaluate(host.ops.gemm(a, x, alpha=0.5) - b), 0, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_an_op_that_decides_a_size_can_end_a_graph(device_host, device):
    rng, nms = (
        np.random.default_rng(0),
        device_host.op(
            "nms", max_output_boxes_per_class=50, iou_threshold=0.5, score_threshold=1.0
        ),
    )
    fused = device_host.fuse(lambda boxes, scores: (nms(boxes, scores * 2), scores + 1))
    for count in 2, 300, 40:
        boxes, scores = (rng.random(shape, "float32") for shape in [(1, count, 4), (1, 3, count)])
        kept, raised = fused(boxes, scores, device=device)
        assert_same(kept, nms(boxes, scores * 2))
        assert_same(raised, scores + 1)
    assert 0 < len(kept) < 3 * 40 and fused(boxes, scores * 0, device=device)[0].shape == (0, 3)


def test_what_a_graph_cannot_hold_is_named(host):
    a = graph.lazy(floats(3))
    assert_refused(lambda: host.ops.from_bits(a.astype("uint8")), '"from_bits"', "out_shape")
    assert_refused(lambda: host.ops.scale(a, floats(4)), '"weight"')
    assert_refused(lambda: host.ops.scale(a, a, device="cpu"), "whole graph")
    with ophost.connect(host.address) as other:
        assert_refused(lambda: other.evaluate(host.ops.softmax(a)), "another host")


@pytest.mark.parametrize("device", ["opencl", pytest.param("cuda", marks=needs_cuda)])
def test_an_op_runs_on_the_graphs_device_or_on_its_own(device_host, device):
    x, ops = floats(4, 50), device_host.ops
    result = ops.copy(ops.axpy(graph.lazy(x) + 1, x, a=2) * 2) - ops.bump(graph.lazy(x))
    expected = ((x + 1) * 2 + x) * 2 - (x + 1)
    for where in device, "cpu":
        assert_same(device_host.evaluate(result, device=where), expected)
    on_device = device_host.evaluate(
        ops.axpy(graph.lazy(device_host.tensor(x, device)) * 2, device_host.tensor(x, device))
    )
    assert on_device.device.startswith(device)
    assert_same(on_device.numpy(), x * 3)


CODE = """#include <ophost/op.h>
int shift(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {
    const float *in = x->data;
    if (in[0] == 13) __builtin_trap();
    if (in[0] == 14) return oph_fail(ctx, "fourteen");
    while (*(volatile const float *)in == 15) {}
    for (int64_t i = 0; i < oph_size(x); i++) ((float *)y->data)[i] = in[i] + %d;
    return 0;
}"""
KERNEL = """@kernel
def times(a):
    y = output_tensor(a.shape, a.dtype)
    for g in grid(a.shape):
        y[g] = a[g] * %d
    return y
"""
DOUBLE = """@kernel
def double(a):
    total = output_tensor((1,), a.dtype)
    for i in range(len(a)):
        a[i] *= 2
        total[0] += a[i]
    return total
"""


def define_shift(host, amount, dtype="float32"):
    schema = {"inputs": {"x": f"{dtype}[N]"}, "outputs": {"y": f"{dtype}[N]"}}
    host.define({"code": CODE % amount, "ops": {"shift": schema}})


def test_an_ops_failure_costs_only_that_call(host):
    define_shift(host, 1)
    fused = host.fuse(lambda x: host.ops.shift(host.ops.copy(x + 1)) * 2)
    [version] = [op["version"] for op in host.list() if op["name"] == "shift"]
    for value, error, words in [
        (12, ophost.OpCrashed, rf'op "shift" \(version {version}\): its worker .*SIG'),
        (13, ophost.OpFailed, r'op "shift" \(version .*fourteen'),
        (14, ophost.Timeout, "deadline"),
    ]:
        assert fused(np.float32([0, 0])).tolist() == [4, 4]
        with pytest.raises(error, match=words):
            fused(np.float32([value, 0]), timeout=0.2 if error is ophost.Timeout else None)
    assert fused(np.float32([0, 1])).tolist() == [4, 6]


def test_a_submitted_graphs_crash_names_the_op(host):
    define_shift(host, 1)
    future = host.fuse(lambda x: host.ops.shift(x + 1)).submit(np.float32([12]))
    with pytest.raises(ophost.OpCrashed, match='op "shift"'):
        future.result()


def test_a_changed_input_stands_for_its_new_values_from_then_on(host):
    define_graph_ops(host)
    double = host.compile(DOUBLE)

    def function(x, y):
        a, b, listed = x * 2, y.copy(), x + 0
        before = a + 1
        strides = host.ops.bump_both(a, b)
        between = a + 1
        assert host.ops.add_into([b, listed], a) is None
        total = double(a)
        return before, between, a, b, listed, strides, total

    x, y = floats(4), floats(4) + 5
    for fuse in True, False:
        actual = host.fuse(function, fuse=fuse)(x, y)
        for got, expected in zip(actual, function(x, y), strict=True):
            assert_same(got, expected)
    assert (x.tolist(), y.tolist()) == ([0, 1, 2, 3], [5, 6, 7, 8])
    plan = host.fuse(function).explain(x, y)
    assert "add_into" in str(plan)


def test_a_change_that_the_caller_would_not_see_is_refused(host):
    x, ops = floats(3), host.ops
    a = graph.lazy(x)
    outside = a + 1
    inner = host.fuse(lambda x: ops.bump_both(x, x + 1))
    for make in [
        lambda: ops.bump_both(a, a + 1),
        lambda: ops.bump_both(x, a + 1),
        lambda: inner(x),
        lambda: inner(a + 1),
        lambda: host.fuse(lambda x: ops.bump_both(outside, x + 1))(x),
    ]:
        assert_refused(make, '"bump_both" changes its input "a"', "copy()")
    assert_refused(lambda: ops.bump_both(outside, outside), "two inputs")


def test_a_gradient_keeps_the_values_from_before_a_change(host):
    a = graph.lazy(floats(3))
    upstream = a + 1
    gradient = graph.grad(a * a, a, upstream)
    host.ops.bump_both(upstream, a + 2)
    assert host.evaluate(gradient).tolist() == [0, 4, 12]
    assert_refused(lambda: graph.grad(upstream, a), '"bump_both" has no gradient')


def test_a_graph_follows_the_reload_of_each_op_in_it(tmp_path):
    (tmp_path / "times.py").write_text(KERNEL % 2)
    with ophost.connect(plugins=tmp_path) as host:
        define_shift(host, 1)
        fused, x = host.fuse(lambda x: host.ops.times(host.ops.shift(x))), np.float32([1, 2])
        assert fused(x).tolist() == [4, 6]
        define_shift(host, 2)
        assert fused(x).tolist() == [6, 8]

        (tmp_path / "draft").write_text(KERNEL % 10)
        (tmp_path / "draft").rename(tmp_path / "times.py")
        seen = []
        wait_until(lambda: seen.append(fused(x)[0]) or seen[-1] == 30)
        assert set(seen) <= {6, 30}

        op = fused.op(x)
        for _ in range(10):
            define_shift(host, 3, "int32")
            with pytest.raises(ophost.BuildError, match=r"shift.*int32"):
                op(x)
            define_shift(host, 4)
            assert op(x).tolist() == [50, 60]
        (tmp_path / "draft").write_text((KERNEL % 1).replace("a.dtype", '"int8"'))
        (tmp_path / "draft").rename(tmp_path / "times.py")
        wait_until(lambda: fused(x).dtype == "int8")


def test_a_graph_outlasts_its_daemon_and_a_fork():
    with ophost.connect(plugins=OPS) as host:
        define_shift(host, 1)
        fused = host.fuse(lambda x: host.ops.softmax(host.ops.shift(x) * 0))
        assert fused(floats(4)).tolist() == [0.25] * 4
        if (child := os.fork()) == 0:
            os._exit(fused(floats(2)).tolist() != [0.5] * 2)
        assert os.waitpid(child, 0)[1] == 0
        workers = [worker["pid"] for worker in host.status()["workers"]]
        os.kill(parent_of(worker_pid(host)), signal.SIGKILL)
        wait_until(lambda: not any(alive(w) for w in workers))
        assert fused(floats(4)).tolist() == [0.25] * 4


def test_each_use_of_a_fused_function_follows_a_reload_that_changes_its_graph(host):
    widen = define_widen(host, "float32")
    fused, x = host.fuse(lambda x: widen(x)), np.int64(3)
    assert fused.submit(x).result().dtype == "float32"
    define_widen(host, "float64")
    assert isinstance(fused.submit(x).exception(), ophost.BuildError)
    assert fused.submit(x).result().dtype == "float64"
    define_widen(host, "float32")
    assert len(fused.explain(x).steps) == 1
    define_widen(host, "float64")
    assert fused.profile(x).steps[0].seconds > 0
    define_widen(host, "float32")
    assert fused.op(x)(x).dtype == "float32"


def test_a_gradient_may_change_its_upstream(host):
    ops, x = define_graph_ops(host), graph.lazy(np.float32([1, 2]))

    def gradient(x, upstream):
        ops.add_into([upstream], x)
        return upstream

    graph.register_gradient(ops.copy, gradient)
    assert host.evaluate(graph.grad(ops.copy(x) * 10, x)).tolist() == [11, 12]
