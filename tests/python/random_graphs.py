"""Seeded random graphs, as programs that NumPy, PyTorch and lazy tensors can each run.

An exact one keeps to small whole numbers, so that no order of summing changes a result. A smooth
one is in float64, and has a gradient.
"""

import random

import numpy as np

import ophost
from ophost import graph

DTYPES = ["float32", "float32", "float64", "float16", "int32", "int64", "int16"]
SIZES = [(3, 4, 6), (1, 8, 2), (5, 36, 18), (2, 4, 70)]


@ophost.kernel
def leaky(a, b):
    y = output_tensor(a.shape, a.dtype)
    for g in grid(a.shape):
        if a[g] > 0:
            y[g] = a[g] * b[g]
        else:
            y[g] = b[g] - a[g]
    return y


@ophost.kernel
def mirrored(a):
    y = output_tensor(a.shape, a.dtype)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            y[i, j] = a[i, -1 - j] + j
    return y


@ophost.kernel
def running(a):
    y = output_tensor(a.shape, a.dtype)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            y[i, j] = a[i, j] + (y[i, j - 1] if j else 0)
    return y


SHARED = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "affine": lambda a, k: k * a + 1,
    "wrap": lambda a: a % 7,
    "soften": lambda a, b: a / (b * b + 1.5),
}
NUMPY = SHARED | {name: getattr(np, name) for name in ["tanh", "sin", "exp", "maximum", "minimum"]}
NUMPY |= {
    "where": lambda c, a, b: np.where(c > 0, a, b),
    "cast": lambda a, dtype: a.astype(dtype),
    "reduce": lambda a, op, axis, keepdims: getattr(np, op)(a, axis, keepdims=keepdims),
    "split": np.split,
    "concat": lambda *parts: np.concatenate(parts[:-1], parts[-1]),
    "leaky": lambda a, b: np.where(a > 0, a * b, b - a).astype(a.dtype),
    "mirrored": lambda a: a[:, ::-1] + np.arange(a.shape[1], dtype=a.dtype),
    "running": lambda a: a.cumsum(1, dtype=a.dtype),
    "copy": np.copy,
}


def lazy_table(host):
    table = SHARED | {
        name: getattr(graph, name) for name in ["tanh", "sin", "exp", "maximum", "minimum"]
    }
    return table | {
        "where": lambda c, a, b: graph.where(c > 0, a, b),
        "cast": graph.cast,
        "reduce": lambda a, op, axis, keepdims: getattr(graph, op)(a, axis, keepdims=keepdims),
        "split": graph.split,
        "concat": lambda *parts: graph.concat(parts[:-1], parts[-1]),
        "leaky": host.compile(leaky),
        "mirrored": host.compile(mirrored),
        "running": host.compile(running),
        "copy": host.ops.copy,
    }


def torch_table():
    import torch

    def reduce(a, op, axis, keepdims):
        axes = tuple(range(a.ndim)) if axis is None else axis
        return getattr(a, {"max": "amax", "min": "amin"}.get(op, op))(axes, keepdim=keepdims)

    table = SHARED | {name: getattr(torch, name) for name in ["tanh", "sin", "exp"]}
    return table | {
        "where": lambda c, a, b: torch.where(c > 0, a, b),
        "reduce": reduce,
        "split": torch.tensor_split,
        "concat": lambda *parts: torch.cat(parts[:-1], parts[-1]),
        "leaky": lambda a, b: torch.where(a > 0, a * b, b - a),
    }


class RandomGraph:
    def __init__(self, seed, *, smooth):
        self.random, self.smooth = random.Random(seed), smooth
        rng, (a, b, c) = np.random.default_rng(seed), self.random.choice(SIZES)
        shapes = [(b, c), (b, c), (a, b, c), (c,), (b, 1), (), (a, 1, c)]
        self.inputs = [
            np.asarray(
                rng.normal(size=shape)
                if smooth
                else rng.integers(-4, 5, shape).astype(self.random.choice(DTYPES))
            )
            for shape in [shapes[0], *self.random.sample(shapes, 3)]
        ]
        self.values, self.steps = [*self.inputs], []
        while len(self.steps) < 10 + seed % 25:
            self._try_step()
        last = len(self.values) - 1
        self.outputs = [last, last - 1, *self.random.choices(range(last), k=3)]

    def _pick(self):
        count = len(self.values)
        return count - 1 - min(int(self.random.expovariate(0.3)), count - 1)

    def _choose(self):
        choice, i = self.random.choice, self._pick()
        x, others = self.values[i], [self._pick(), self._pick()]
        axis = self.random.randrange(-x.ndim, x.ndim) if x.ndim else 0
        alike = [k for k, y in enumerate(self.values) if y.shape == x.shape]
        extremes = ["sum", "max", "min", *["mean"] * self.smooth]
        steps = [
            (choice(["add", "sub", "mul"]), [i, others[0]], []),
            (choice(["add", "sub", "mul"]), [others[0], i], []),
            ("affine", [i], [choice([2, -1, 3.0])]),
            ("where", [others[0], i, others[1]], []),
            ("leaky", [i, choice(alike)], []),
        ]
        if x.ndim:
            steps += [
                (
                    "reduce",
                    [i],
                    [choice(extremes), choice([axis, axis, -1, None]), choice([True, True, False])],
                ),
                ("split", [i], [choice([2, 2, 3, [1], [2, 3]]), axis]),
                ("concat", [i, *self.random.choices(alike, k=choice([1, 2]))], [axis]),
            ]
        if self.smooth:
            return choice(
                [*steps, (choice(["tanh", "sin", "exp"]), [i], []), ("soften", [i, others[0]], [])]
            )
        steps += [
            (choice(["maximum", "minimum"]), [i, others[0]], []),
            ("cast", [i], [choice(DTYPES)]),
        ]
        return choice(
            [*steps, (choice(["mirrored", "running", "copy"]) if x.ndim == 2 else "copy", [i], [])]
        )

    def _try_step(self, step=None):
        op, operands, constants = step = step or self._choose()
        try:
            result = NUMPY[op](*(self.values[i] for i in operands), *constants)
        except ValueError:
            return
        results = [np.asarray(y) for y in (result if op == "split" else [result])]
        if any(
            not 0 < y.size < 20_000 or abs(y).max() > (50 if self.smooth else 1000) for y in results
        ):
            return
        # A sum in float16 must be exact on the way too.
        if (
            op in ("reduce", "running")
            and abs(self.values[operands[0]]).sum(dtype=float) > 2000
            and self.values[operands[0]].dtype == "float16"
        ):
            return
        self.values += results
        self.steps.append(step)
        if not self.smooth and op != "split" and abs(results[0]).max() > 30:
            self._try_step(("wrap", [len(self.values) - 1], []))

    def run(self, table, inputs):
        values = [*inputs]
        for op, operands, constants in self.steps:
            result = table[op](*(values[i] for i in operands), *constants)
            values += result if op == "split" else [result]
        return [values[i] for i in self.outputs]

    @property
    def expected(self):
        return [self.values[i] for i in self.outputs]
