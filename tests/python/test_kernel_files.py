"""Kernel files as plugins: MindSpore's, the examples, and one that is edited while it serves."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import ophost
from kernel_support import KERNEL_FILES
from support import assert_refused, assert_same, floats, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


def test_a_file_for_mindspore_runs_unchanged():
    with ophost.connect(plugins=KERNEL_FILES) as host:
        names = {op["name"] for op in host.list() if op["plugin"] == "hybrid"}
        assert names == {"leaky", "centred_product", "solve_lower"}

        assert_same(host.ops.leaky(np.float16([[-8, 3]])), np.float16([[-1, 3]]))
        assert_refused(lambda: host.ops.leaky(np.float64([1])), "float64")

        a, b = floats(3, 4) ** 2, floats(4, 5)
        assert_same(host.ops.centred_product(a, b), (a - a.mean(1, keepdims=True)) @ b)

        lower, x = np.tril(floats(4, 4), -1) + np.eye(4, dtype="float32"), floats(4) - 1
        b = lower @ x
        assert host.ops.solve_lower(lower, b) is b
        assert_same(b, x)


def test_a_saved_file_is_reloaded_and_a_broken_one_changes_nothing(tmp_path):
    def save(value):
        (tmp_path / "new").write_text(f"@kernel\ndef fill(x):\n    x[0] = {value}\n    return x\n")
        (tmp_path / "new").rename(tmp_path / "filling.py")

    def error():
        return next(p for p in host.status()["plugins"] if p["name"] == "filling").get("error")

    save("1")
    (tmp_path / "notes.py").write_text("print('no kernel, so no plugin')\n")
    with ophost.connect(plugins=tmp_path) as host:
        fill, x = host.ops.fill, np.zeros(1, "int16")
        assert fill(x)[0] == 1
        assert "notes" not in [plugin["name"] for plugin in host.status()["plugins"]]
        save("missing")
        wait_until(error)
        assert "filling.py:3:12: " in str(error())
        assert fill(x * 0)[0] == 1
        save("2")
        wait_until(lambda: fill(x)[0] == 2)
        assert not error()


@pytest.fixture(params=["plain Python", "cpu", "opencl"])
def example(request):
    """example(name, *inputs) runs the kernel of that name, from the file of that name."""

    def run(name, *inputs, **attrs):
        path = EXAMPLES / f"{name}.py"
        if request.param == "plain Python":
            return runpy.run_path(str(path))[name](*inputs, **attrs)
        with ophost.connect(plugins=path) as host:
            return host.op(name)(*inputs, **attrs, device=request.param)

    return run


def test_lstm_cell_is_pytorchs(example):
    generator = torch.Generator().manual_seed(0)
    gates, c = torch.randn(3, 4 * 21, generator=generator), torch.randn(3, 21, generator=generator)
    i, j, f, o = gates.chunk(4, dim=1)
    new_c = c * (f + 0.5).sigmoid() + i.sigmoid() * j.tanh()
    actual = example("lstm_cell", gates.numpy(), c.numpy(), forget_bias=0.5)
    np.testing.assert_allclose(actual, [new_c, new_c.tanh() * o.sigmoid()], rtol=1e-5, atol=1e-5)


def test_edit_distance_counts_the_fewest_edits(example):
    words = np.array([b"kitten", b"sitting", b"", b"sit", b"sittings"])
    padded = words.view("uint8").reshape(len(words), -1)
    distances = example("edit_distance", padded, np.char.str_len(words), padded[1, :7])
    assert_same(distances, np.int32([3, 0, 7, 4, 1]))
