"""The graphs that are timed, each written once over a library's own functions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import torch

from ophost import graph


def _torch_back(function, inputs, upstream):
    """Autograd runs the forward pass first, and the others compute what they need of it again."""
    return torch.func.vjp(function, *inputs)[1](upstream)


def _eager_back(function, inputs, upstream):
    inputs = [x.detach().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*inputs), inputs, upstream)


OPHOST = SimpleNamespace(
    quarters=lambda x: graph.split(x, 4, axis=1),
    gelu=lambda x: 0.5 * x * (1 + graph.erf(x * 0.5**0.5)),
    rms_norm=lambda x, w: x * graph.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w,
    back=lambda function, inputs, upstream: graph.grad(function(*inputs), inputs, upstream),
    relu=lambda x: graph.maximum(x, 0),
    **{name: getattr(graph, name) for name in ("sigmoid", "tanh", "exp", "sqrt")},
)
TORCH = SimpleNamespace(
    quarters=lambda x: x.chunk(4, dim=1),
    gelu=torch.nn.functional.gelu,
    rms_norm=lambda x, w: torch.nn.functional.rms_norm(x, w.shape, w, 1e-5),
    back=_torch_back,
    **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "exp", "sqrt", "relu")},
)
EAGER = SimpleNamespace(**vars(TORCH) | {"back": _eager_back})
JAX = SimpleNamespace(
    quarters=lambda x: jnp.split(x, 4, axis=1),
    gelu=functools.partial(jax.nn.gelu, approximate=False),
    rms_norm=lambda x, w: x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w,
    back=lambda function, inputs, upstream: jax.vjp(function, *inputs)[1](upstream),
    sigmoid=jax.nn.sigmoid,
    relu=jax.nn.relu,
    **{name: getattr(jnp, name) for name in ("tanh", "exp", "sqrt")},
)


def lstm_cell(m, gates, c):
    i, j, f, o = m.quarters(gates)
    new_c = c * m.sigmoid(f + 1.0) + m.sigmoid(i) * m.tanh(j)
    return new_c, m.tanh(new_c) * m.sigmoid(o)


def lstm_back(m, gates, c, d_c, d_h):
    return m.back(lambda *inputs: lstm_cell(m, *inputs), (gates, c), (d_c, d_h))


def bias_gelu_residual(m, x, bias, residual):
    return m.gelu(x + bias) + residual


def rms_norm(m, x, weight):
    return m.rms_norm(x, weight)


def chain(m, a, b):
    """20 ops."""
    x = m.tanh(a * 2.0 + 1.0) * b - a
    x = m.sigmoid(m.relu(x) * 0.5 + b) + x
    x = m.sqrt(x * x + 1.0) / (m.exp(-abs(a)) + 2.0)
    return x * b - 0.25


@dataclass(frozen=True)
class Case:
    label: str
    function: Callable
    shapes: list

    def over(self, library):
        """A function of its own each time, which no compiler has seen."""
        return lambda *inputs: self.function(library, *inputs)


def _lstm_cases(batch, hidden):
    gates, state, size = (batch, 4 * hidden), (batch, hidden), f"[{batch}, 4x{hidden}]"
    yield Case(f"LSTM cell {size}", lstm_cell, [gates, state])
    yield Case(f"LSTM backward {size}", lstm_back, [gates, *[state] * 3])


SQUARE = 1024, 1024
CASES = [
    *_lstm_cases(20, 650),
    *_lstm_cases(512, 1024),
    Case("bias, GELU, residual [1024, 1024]", bias_gelu_residual, [SQUARE, (1024,), SQUARE]),
    Case("RMS norm [1024, 1024]", rms_norm, [SQUARE, (1024,)]),
    Case("20 element-wise ops [1024, 1024]", chain, [SQUARE, SQUARE]),
]
