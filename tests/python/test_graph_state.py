"""Stateful ops in fused functions."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ophost
from graph_support import DEVICES, define_graph_ops, define_widen
from ophost import graph
from support import assert_refused, assert_same, floats


@pytest.mark.parametrize("device", DEVICES)
def test_calls_keep_their_order_and_each_bound_op_its_state(device_host, device):
    define_graph_ops(device_host)

    def stream():
        one, other = device_host.op("fold"), device_host.op("fold")

        def function(x):
            first, second = one(x), one(x)
            one(x + 100)
            return one(x * 2) - other(x), second, first

        return function

    fused, plain = device_host.fuse(stream()), stream()
    for turn, count in enumerate([3, 5, 1, 2, 1, 40]):
        x = floats(count) + turn
        call = fused if turn % 2 else lambda x, device: fused.submit(x, device=device).result()
        for actual, expected in zip(call(x, device=device), plain(x), strict=True):
            assert_same(actual, expected)


def test_an_op_with_no_lazy_input_runs_in_every_call(host):
    tally = host.op("tally", step=2)
    fused = host.fuse(lambda: tally() * 10)
    assert [fused() for _ in range(3)] == [20, 40, 60]
    assert len(fused.explain().steps) == 2 and fused.profile().steps[0].seconds > 0
    assert (fused.op()(), fused()) == (80, 100)


def test_a_state_steps_once_when_the_results_need_more_room(host):
    ramp, tally = define_graph_ops(host).ramp, host.op("tally", step=300)
    fused = host.fuse(lambda: ramp(tally())[0])
    assert [len(fused()) for _ in range(4)] == [300, 600, 900, 1200]


def test_its_loss_is_reported_once(host):
    fold = define_graph_ops(host).fold
    fused, x = host.fuse(lambda x: fold(x + 0)), np.float32([4, 4])

    def assert_lost():
        with pytest.raises(ophost.StateLost):
            fused(x)
        assert fused(x).tolist() == [4, 6]

    assert (fused(x).tolist(), fused(x).tolist()) == ([4, 6], [7, 7.5])
    with pytest.raises(ophost.OpCrashed, match='op "fold"'):
        fused(-x)
    assert_lost()
    define_graph_ops(host, "/* edited */")
    assert_lost()
    if (child := os.fork()) == 0:
        try:
            assert_lost()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert fused(x).tolist() == [7, 7.5]


def test_the_reload_of_another_op_in_the_graph_never_resets_it_in_silence(host):
    kernel = "@kernel\ndef times(a):\n    y = output_tensor((), a.dtype)\n    y[()] = a[()] * %d\n"
    host.define({"kernels": kernel % 1 + "    return y\n"})
    tally = host.op("tally")
    fused = host.fuse(lambda: host.ops.times(tally()))
    assert (fused(), fused()) == (1, 2)
    host.define({"kernels": kernel % 10 + "    return y\n"})
    with pytest.raises(ophost.StateLost):
        fused()
    assert fused() == 10


def test_a_state_that_would_be_a_second_one_is_refused(host):
    define_graph_ops(host)
    x, fold, used = floats(3), host.op("fold"), host.op("fold")
    assert_refused(lambda: fold(graph.lazy(x)), '"fold" is stateful', "host.fuse")
    assert_refused(lambda: host.fuse(lambda x: fold.submit(floats(3)))(x), "only once")
    used(x)
    assert_refused(lambda: host.fuse(lambda x: used(x))(x), "called on its own")

    leaked = []

    def function(x, op, gain=1):
        leaked.append(op(floats(2)))
        return op(x) * gain

    fused = host.fuse(function)
    fused(x, fold)
    assert_refused(lambda: fold(x), "belongs to a fused function")
    assert_refused(lambda: fold.submit(x), "belongs to a fused function")
    assert_refused(lambda: host.fuse(function)(x, fold), "another fused function")
    assert_refused(lambda: host.evaluate(leaked[0]), "outside the trace")
    assert_refused(lambda: fused(x, fold, gain=2), "another graph", '"fold"')
    assert_refused(lambda: fused(x, host.op("fold")), "another graph")
    assert_refused(lambda: fused(floats(2, 2), fold), '"x"')
    assert_refused(lambda: host.fuse(lambda y: y + fused(x, fold))(x), "only once")

    plain = host.op("fold")
    function(x, plain)
    assert_same(fused(x, fold), function(x, plain))


def test_a_function_that_reads_a_shape_keeps_to_it(host):
    define_graph_ops(host)
    fused = host.fuse(lambda x: host.op("fold")(x) / x.shape[0])
    assert fused(np.float32([4, 4])).tolist() == [2, 3]
    assert_refused(lambda: fused(floats(3)), "another graph")
    assert fused(np.float32([4, 4])).tolist() == [3.5, 3.75]


def test_first_calls_from_several_threads_share_one_state(host):
    tally, all_trace = host.op("tally"), threading.Barrier(4, timeout=60)

    @host.fuse
    def fused():
        all_trace.wait()
        return tally() + 0

    with ThreadPoolExecutor(4) as pool:
        counts = [*pool.map(lambda _: int(fused()), range(4))]
    assert (sorted(counts), fused()) == ([1, 2, 3, 4], 5)


def test_after_a_reload_that_changes_its_graph_it_is_lost_once_and_starts_afresh(host):
    widen, tally = define_widen(host, "float32"), host.op("tally")
    fused = host.fuse(lambda: widen(tally()))
    assert (fused(), fused()) == (1, 2)
    define_widen(host, "float64")
    with pytest.raises(ophost.StateLost, match='"tally"'):
        fused()
    assert (fused(), fused(), fused().dtype) == (1, 2, "float64")

    define_widen(host, "int32")
    assert isinstance(fused.submit().exception(), ophost.BuildError)
    with pytest.raises(ophost.StateLost):
        fused.submit()
    assert_same(fused.submit().result(), np.array(1, "int32"))
