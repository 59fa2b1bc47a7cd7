"""Crashes, deadlines, reloads, threads and fork under ONNX Runtime, and its tensors' memory."""

import contextlib
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import ophost
import ophost.onnxruntime
from onnx_support import fails, load, load_with, model, node
from support import (
    OPS,
    alive,
    assert_same,
    constant_manifest,
    floats,
    run_script,
    save_plugin,
    wait_until,
)

ANY_FLOATS = {"x": ("float32", None)}

WILD_CODE = r"""
#include <ophost/op.h>
#include <stdlib.h>
#include <unistd.h>

/* Adds w to x, unless x starts with an order. */
int wild(oph_context *ctx, const oph_tensor *x, const oph_tensor *w, oph_tensor *y)
{
    float *in = x->data, *weights = w->data, *out = y->data;
    if (in[0] == -1) {
        memset(weights, 0x7f, oph_size(w) * sizeof(float));
        abort();
    }
    while (in[0] == -2)
        pause();
    if (in[0] == -3)
        return oph_fail(ctx, "out of luck \xff");
    for (int64_t i = 0; i < oph_size(x); i++)
        out[i] = in[i] + weights[i];
    return 0;
}

/* Writes to its input, which shows only where that is not a copy. */
int scribble(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    *(float *)x->data = 99;
    *(int32_t *)y->data = getpid();
    return 0;
}
"""
WILD = {
    "code": WILD_CODE,
    "ops": {
        "wild": {"inputs": dict.fromkeys("xw", "float32[N]"), "outputs": {"y": "float32[N]"}},
        "scribble": {"inputs": {"x": "float32[N]"}, "outputs": {"y": "int32[]"}},
    },
}


@pytest.fixture(scope="module")
def daemon(_own_environment, tmp_path_factory):
    wild = save_plugin(tmp_path_factory.mktemp("plugins") / "wild", WILD)
    with ophost.connect(plugins=[OPS, wild]) as owner:
        yield owner.address


@pytest.fixture
def host(daemon):
    with ophost.connect(daemon) as connection:
        yield connection


@pytest.fixture(params=[False, True], ids=["copied", "shared"])
def shared_memory(request):
    return request.param


def between_operators(op, inputs="x", **attrs):
    """So that its first input and its output come from ONNX Runtime's allocator."""
    first, *rest = inputs.split(",")
    return [
        helper.make_node("Neg", [first], ["minus"]),
        node(op, ",".join(["minus", *rest]), "result", **attrs),
        helper.make_node("Neg", ["result"], ["y"]),
    ]


@pytest.mark.parametrize(
    ("order", "attrs", "words"),
    [
        (-1, {}, ["op_crashed", "SIGABRT"]),
        (-2, {"timeout": 1}, ["timeout", "1 s"]),
        (-3, {}, ["op_failed", "out of luck"]),
    ],
)
def test_a_failure_is_an_ordinary_error_and_the_next_run_succeeds(
    host, shared_memory, order, attrs, words
):
    w = floats(1 << 16)  # which the crashing op spoils first
    session = load(
        host, node("wild", "x,w", **attrs), {"x": w}, None, {"w": w}, shared_memory=shared_memory
    )
    for _ in range(2):
        assert_same(session.run(None, {"x": w})[0], w * 2)
        with fails("the_node", '"wild"', *words):
            session.run(None, {"x": np.full_like(w, order)})
    assert_same(session.run(None, {"x": w})[0], w * 2)


def test_the_options_set_a_deadline(host):
    inputs = {"x": np.float32([-2]), "w": np.float32([1])}
    session = load(host, node("wild", "x,w"), inputs, timeout=1.5)
    with fails("timeout", "1.5 s"):
        session.run(None, inputs)
    assert session.run(None, inputs | {"x": np.float32([2])}) == [3]


def test_runs_on_many_threads_get_their_own_answers(host, shared_memory):
    nodes = [*between_operators("copy"), node("top_k", "y", "best,at", k=2)]
    session = load(
        host, nodes, ANY_FLOATS, dict.fromkeys(["y", "best"]), shared_memory=shared_memory
    )

    def keep_running(seed):
        noise = np.random.default_rng(seed)
        for _ in range(100):
            x = noise.random(int(2 ** noise.uniform(1, 15)), "float32")
            y, best = session.run(None, {"x": x})
            assert_same(y, x)
            assert_same(best, np.sort(x)[:-3:-1])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(keep_running, range(8)))


def test_a_reload_takes_effect_and_a_changed_schema_is_an_error_until_it_is_undone(tmp_path):
    plugin = save_plugin(tmp_path / "answer", constant_manifest("answer", 1))
    with ophost.connect(plugins=tmp_path / "answer") as host:

        def reload(value, *more, **keys):
            manifest = constant_manifest("answer", value, *more)
            manifest["ops"]["answer"] |= keys
            save_plugin(plugin, manifest)
            wait_until(lambda: np.ravel(host.op("answer")())[0] == value)

        def has_failed():
            try:
                session.run(None, {})
            except Exception:
                return True
            return False

        def answers(value):
            wait_until(lambda: not has_failed() and session.run(None, {}) == [value])

        options = ophost.onnxruntime.options(host)
        session = load_with(options, model(node("answer", ""), {}))
        answers(1)
        reload(2, doc="Only the words differ.")
        answers(2)
        for change, keys in ((3, 3), {}), ((4,), {"outputs": {"renamed": "int32[]"}}):
            reload(*change, **keys)
            wait_until(has_failed)
            for _ in range(2):
                with fails('schema of op "answer" has changed', '"outputs" was'):
                    session.run(None, {})
            with fails("has changed"):
                load_with(options, model(node("answer", ""), {}))
            anew = load(host, node("answer", "", ",".join("ab"[: len(change)])), {})
            assert anew.run(None, {}) == list(change)
            reload(5)
            answers(5)


def test_a_session_outlives_its_host_and_takes_the_private_daemon_with_it():
    host = ophost.connect(plugins=OPS)
    daemon = host.status()["pid"]
    session = load(host, between_operators("copy"), ANY_FLOATS, shared_memory=True)
    host.close()
    [y] = session.run(None, {"x": floats(5000)})
    del session
    gc.collect()
    wait_until(lambda: not alive(daemon))
    assert_same(y, floats(5000))


# ---- Shared memory ----


def test_only_in_shared_memory_does_an_op_get_the_runtimes_own_tensor(host, shared_memory):
    nodes = [helper.make_node("Abs", ["x"], ["own"]), node("scribble", "own", "pid")]
    session = load(host, nodes, ANY_FLOATS, {"own": None, "pid": None}, shared_memory=shared_memory)
    own, pid = session.run(None, {"x": floats(1000)})
    assert pid != os.getpid()
    assert own[0] == (99 if shared_memory else 0)


def regions_hold(array):
    """Whether its start is anywhere in this process's shared memory."""
    for fd in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "ophost-region" in os.readlink(fd) and array.tobytes()[:32] in fd.read_bytes():
                return True
    return False


def test_the_weights_of_other_nodes_stay_out_of_shared_memory(host):
    noise = np.random.default_rng(7)
    weights = {"b": noise.random((64, 64), "float32"), "m": noise.random((64, 64), "float32")}
    nodes = [
        helper.make_node("Mul", ["x", "b"], ["scaled"]),
        node("copy", "scaled", "same"),
        helper.make_node("MatMul", ["same", "m"], ["y"]),
    ]
    x = noise.random((64, 64), "float32")
    # The second loads while the connection is open, and so could be given its memory.
    for session in [load(host, nodes, {"x": x}, None, weights, shared_memory=True) for _ in "12"]:
        [y] = session.run(None, {"x": x})
        np.testing.assert_allclose(y, x * weights["b"] @ weights["m"], rtol=1e-5)
    assert regions_hold(y)
    assert not regions_hold(weights["b"]) and not regions_hold(weights["m"])


def test_a_session_is_not_given_the_shared_memory_of_another_daemon(host, tmp_path):
    first = ophost.onnxruntime.options(host, shared_memory=True)
    with ophost.connect(plugins=tmp_path) as other:
        session = load(other, between_operators("softmax"), ANY_FLOATS, shared_memory=True)
        with fails("another allocator"):
            load_with(first, model(node("softmax"), ANY_FLOATS))
        load(host, node("softmax"), ANY_FLOATS, shared_memory=True)
        assert_same(session.run(None, {"x": np.zeros(512, "f4")})[0], np.full(512, -1 / 512, "f4"))


# ---- Strides, lifetimes, edge tensors and fork ----


def test_views_of_any_layout_give_numpys_answer(host, shared_memory):
    session = load(
        host,
        node("swap", "a,b", "c,d"),
        dict.fromkeys("ab", ANY_FLOATS["x"]),
        shared_memory=shared_memory,
    )
    whole = floats(40, 30)
    unaligned = np.frombuffer(b"\0" + whole.tobytes(), "float32", offset=1)
    broadcast = np.broadcast_to(whole[0], (9, 30))
    views = [whole.T, whole[3:, ::2], whole[::-1], whole[7:], broadcast, unaligned]
    for a, b in zip(views, views[1:] + views[:1], strict=True):
        c, d = session.run(None, {"a": a, "b": b})
        assert_same(c, np.array(b, order="C"))
        assert_same(d, np.array(a, order="C"))


@pytest.mark.parametrize("shift", [0, 1, 4, 4 * 1200], ids=lambda shift: f"{shift} bytes on")
def test_a_bound_output_may_be_unaligned_or_overlap_the_input(host, shared_memory, shift):
    w = floats(1000) % 7
    session = load(
        host, node("scale", "x,w"), {"x": w}, None, {"w": w}, shared_memory=shared_memory
    )
    memory = np.full(12_000, 0xA5, "uint8")
    memory[64:4064] = floats(1000).view("uint8")
    expected = memory.copy()
    expected[64 + shift :][:4000] = (floats(1000) * w).view("uint8")
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [1000], memory.ctypes.data + 64)
    binding.bind_output("y", "cpu", 0, np.float32, [1000], memory.ctypes.data + 64 + shift)
    session.run_with_iobinding(binding)
    assert_same(memory, expected)


def test_results_outlast_later_runs_a_crash_and_the_session(host, shared_memory):
    x = floats(3000)
    session = load(host, node("wild", "x,w"), {"x": x, "w": x}, shared_memory=shared_memory)
    kept = [session.run(None, {"x": x, "w": x * i})[0][5:] for i in range(15)]
    with fails("op_crashed"):
        session.run(None, {"x": x - 1, "w": x})
    session.run(None, {"x": x, "w": -x})
    del session
    host.close()
    gc.collect()
    for i, y in enumerate(kept):
        assert_same(y, (x + x * i)[5:])


@pytest.mark.parametrize("dtype", ["float32", "bool"])
def test_edge_shapes_keep_their_rank(host, shared_memory, dtype):
    nodes = [node("copy", "x", "same"), node("copy", "same")]
    session = load(host, nodes, {"x": (dtype, None)}, shared_memory=shared_memory)
    for shape in (), (0,), (2, 0), (1,) * 32, (3, 100):
        x = (floats(*shape) + 1).astype(dtype).reshape(shape) if shape else np.array(1, dtype)
        x.flags.writeable = False
        assert_same(session.run(None, {"x": x})[0], x)
    with fails("copy", "rank 33"):
        session.run(None, {"x": np.ones((1,) * 33, dtype)})


def test_a_tensor_of_over_two_to_the_31_elements(host):
    """Only its ends are written, so most of its pages never come to exist."""
    code = """#include <ophost/op.h>
        int vast(oph_context *c, oph_tensor *y, int64_t n, int64_t m)
        { uint8_t *out = y->data; out[0] = 3; out[n * m - 1] = 5; return 0; }"""
    vast = {"outputs": {"y": "uint8[n * m]"}, "attrs": {"n": "int", "m": "int"}}
    host.define({"code": code, "ops": {"vast": vast}})
    size = 2**31 + 16
    nodes = [node("vast", "", "x", n=size, m=1), node("ends")]
    assert load(host, nodes, {}, shared_memory=True).run(None, {})[0].tolist() == [size, 3, 5]
    with fails("vast", "overflow"):
        load(host, node("vast", "", n=2**40, m=2**40), {})


FORKING = """
    import sys
    sys.path.insert(0, {folder!r})
    from onnx_support import load, node

    session = load(host, node("copy"), {{"x": ("float32", None)}}, shared_memory={shared})
    copy = lambda x: session.run(None, {{"x": x}})[0]
    regions = lambda: open("/proc/self/maps").read().count("ophost-region")
    held, dropped = copy(floats(5000)), copy(floats(5000) + 1)

    def in_child(action):
        if (pid := os.fork()) == 0:
            try:
                action()
                os._exit(0)
            finally:
                os._exit(1)
        return pid

    def load_data(number):
        binding = session.io_binding()
        binding.bind_output("y", "cpu", 0, np.float32, [5000], held.ctypes.data)
        for step in range(20):
            x = floats(5000) * (number + 2) + step
            assert_same(copy(x), x)
            binding.bind_cpu_input("x", x)
            session.run_with_iobinding(binding)
            assert_same(held, x)
        assert_same(dropped, floats(5000) + 1)

    children = [in_child(lambda: load_data(number)) for number in range(4)]
    del dropped
    for step in range(50):
        assert_same(copy(floats(5000) - step), floats(5000) - step)
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 4
    assert_same(held, floats(5000))

    for step in range(1000):
        result = copy(floats(5000) + step)
        os.waitpid(in_child(lambda: None), 0)
        assert result[0] == step
    print(regions())
"""


def test_forked_children_run_the_model_and_change_nothing_of_the_parents(shared_memory):
    script = FORKING.format(folder=os.fspath(Path(__file__).parent), shared=shared_memory)
    assert 1 <= int(run_script(script)) <= 3


def test_a_missing_framework_names_the_extra():
    hide = "import sys; sys.modules['onnxruntime'] = None; import ophost.onnxruntime"
    done = subprocess.run([sys.executable, "-c", hide], capture_output=True, text=True)
    assert "pip install 'ophost[onnxruntime]'" in done.stderr


def test_a_build_without_the_bridge_says_so(host, monkeypatch, tmp_path):
    monkeypatch.setattr(ophost._native, "__file__", os.fspath(tmp_path / "_native.so"))
    with pytest.raises(ophost.Unavailable, match="leaves out the ONNX Runtime bridge"):
        ophost.onnxruntime.options(host)
