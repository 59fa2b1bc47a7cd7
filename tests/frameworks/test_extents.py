"""The shapes that a fake kernel works out on symbols are those that libophost gives for numbers."""

import random

import numpy as np
import pytest

import ophost
from ophost._extents import Arithmetic, Solver
from support import run_script

NUMBERS = Arithmetic(min, max, np.broadcast_shapes, lambda: "unknown")
ATTRS = {
    "axis": "int",
    "lambda": "int",
    "pads": "list[int]",
    "rows": "list[list[int]]",
    "on": "bool",
}
INPUTS = {
    "x": "float32[*A, N@axis, *B]",
    "m": "float32[..., H, W]",
    "p": "int16[..., *, Z]",
    "xs": {"type": "float32[L, ?]", "list": True},
    "u": {"type": "float32[*]", "optional": True},
    "v": "float32[*]",
}
OUTPUTS = [
    "float32[*A, (N + pads[0]) // 2@axis, *B]",
    "float32[*B, 3, ..., *A]",
    "float32[ceil_div(H, 2), max(W, N, 03), min(Z,H) % 3, -(-H * lambda) + on + true]",
    "float32[size(x), nbytes(p), rank(m), len(xs), len(pads), size(xs)]",
    "float32[sum(L), sum(pads), rows[on][-1] + size(y0) % 5]",
    "float32[2, broadcast(u, v), W]",
    "float32",
    "dtype(m)",
    {"type": "float32[pads[i] + W, i]", "list": True, "count": "len(pads)"},
]


@pytest.fixture(scope="module")
def op(tmp_path_factory):
    outputs = {f"y{i}": output for i, output in enumerate(OUTPUTS)}
    body = {"inputs": INPUTS, "outputs": outputs, "attrs": ATTRS, "args": "ptr x"}
    with ophost.connect(plugins=tmp_path_factory.mktemp("no_plugins")) as host:
        yield host.define({"code": "void f(void *x) {}", "ops": {"f": body}}).f


def random_call(rng):
    def shape(least, most):
        return [rng.randint(1, 4) for _ in range(rng.randint(least, most))]

    x, batch, v = shape(1, 3), shape(0, 2), shape(0, 3)
    inputs = [
        np.empty(x, "f"),
        np.empty(batch + shape(2, 2), "f"),
        np.empty(batch + shape(1, 3), "i2"),
        [np.empty(shape(2, 2), "f") for _ in shape(1, 3)],
        rng.choice([None, np.empty([2] + [rng.choice([1, n]) for n in v], "f")]),
        np.empty(v, "f"),
    ]
    attrs = {
        "axis": rng.randrange(-len(x), len(x)),
        "lambda": rng.randint(0, 3),
        "pads": shape(1, 3),
    }
    return inputs, attrs | {"rows": [shape(1, 2), shape(1, 2)], "on": rng.random() < 0.5}


def test_every_form_of_type_agrees_with_infer(op):
    schema = op.schema
    for seed in range(200):
        inputs, attrs = random_call(random.Random(seed))
        solver = Solver(schema, inputs, attrs, NUMBERS)
        for output, specs in zip(schema["outputs"], op.infer(*inputs, **attrs), strict=True):
            for item, (_, shape) in enumerate(specs if isinstance(specs, list) else [specs]):
                assert solver.shape(output, item, [None] * len(shape)) == [*shape], (seed, output)


@pytest.mark.parametrize("framework", ["onnxruntime", "ray", "tensorflow", "torch"])
def test_a_missing_framework_names_its_extra(framework):
    script = f"""
        import sys
        sys.modules["{framework}"] = None
        try:
            ophost.{framework}
        except ModuleNotFoundError as error:
            print(error)
    """
    assert f"pip install 'ophost[{framework}]'" in run_script(script)
