"""Inputs for the benchmark's kernels, and their results by NumPy in float64."""

from dataclasses import dataclass

import numpy as np

SIDE = 1024  # a square of float32 is 4 MiB


@dataclass(frozen=True)
class Case:
    name: str
    label: str
    inputs: list
    expected: list
    bundled: str | None = None  # the hand-tuned op that takes the same inputs

    def check(self, outputs):
        for actual, expected in zip(outputs, self.expected, strict=True):
            tolerance = 2e-5 * float(abs(expected).max()) if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(
                actual, expected, 0, tolerance, strict=True, err_msg=self.name
            )


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _lstm_cell(gates, c):
    i, j, f, o = np.split(gates, 4, axis=1)
    state = c * _sigmoid(f + 1) + _sigmoid(i) * np.tanh(j)
    return state, np.tanh(state) * _sigmoid(o)


def _softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def _layer_norm(x, scale, bias):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + bias


def _stencil(x, weights):
    return np.einsum("ijkl,kl", np.lib.stride_tricks.sliding_window_view(x, (3, 3)), weights)


def _distances(a, b):
    return np.sqrt((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T)


def _triangles(rng, vertices=1 << 16, reach=64):
    """linked[d, u] is an edge from u to u + d, so close vertices share many neighbours."""
    linked = rng.random((reach, vertices + reach)) < 0.25
    linked[0] = linked[:, vertices - reach :] = False
    count = sum(
        np.count_nonzero(linked[a, :vertices] & linked[b, a:][:vertices] & linked[a + b, :vertices])
        for a in range(reach)
        for b in range(reach - a)
    )
    sources, distances = np.nonzero(linked.T)
    starts = np.searchsorted(sources, np.arange(vertices + 1))
    inputs = [starts.astype("int32"), (sources + distances).astype("int32")]
    return Case("triangles", f"triangles, {len(sources):,} edges", inputs, [np.int64([count])])


def cases():
    rng, square = np.random.default_rng(0), (SIDE, SIDE)

    def case(name, label, function, *shapes, bundled=None):
        inputs = [rng.standard_normal(shape, "float32") for shape in shapes]
        results = function(*(x.astype("float64") for x in inputs))
        results = results if isinstance(results, tuple) else [results]
        expected = [np.ascontiguousarray(y, "float32") for y in results]
        return Case(name, f"{label} {list(shapes[0])}", inputs, expected, bundled)

    return [
        case(
            "chain", "tanh(2a + 1) b + a", lambda a, b: np.tanh(2 * a + 1) * b + a, square, square
        ),
        case("lstm_cell", "LSTM cell", _lstm_cell, (256, 4 * SIDE), (256, SIDE)),
        case("row_softmax", "softmax", _softmax, square, bundled="softmax"),
        case("row_layer_norm", "layer norm", _layer_norm, square, SIDE, SIDE, bundled="layer_norm"),
        case("stencil", "3x3 stencil", _stencil, square, (3, 3)),
        case("distances", "pairwise distances", _distances, (SIDE, 128), (SIDE, 128)),
        case("running_sum", "running sum", lambda x: x.cumsum(1), square),
        _triangles(rng),
    ]
