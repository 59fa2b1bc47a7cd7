"""Graphs: many ops in one round trip, fused, with gradients.

a = graph.lazy(x)
y = graph.tanh(a * 2 + 1)
[dx] = graph.grad([y], [a], [upstream])
y_value, dx_value = host.evaluate([y, dx])

Each function takes lazy tensors, arrays and numbers, with NumPy's dtypes and broadcasting.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from ophost._fused import Fused
from ophost._gradients import grad, register_gradient
from ophost._lazy import Lazy, lazy
from ophost._plan import Plan, Step
from ophost._standard import apply, concat, reduce, split

__all__ = [
    "Fused",
    "Lazy",
    "Plan",
    "Step",
    "abs",
    "add",
    "atan",
    "atan2",
    "cast",
    "ceil",
    "concat",
    "cos",
    "div",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floor_div",
    "grad",
    "greater",
    "greater_equal",
    "lazy",
    "less",
    "less_equal",
    "log",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mod",
    "mul",
    "neg",
    "not_equal",
    "power",
    "register_gradient",
    "rsqrt",
    "sigmoid",
    "sin",
    "split",
    "sqrt",
    "sub",
    "sum",
    "tan",
    "tanh",
    "where",
]

_Function = TypeVar("_Function", bound=Callable[..., Lazy])


class _Reduction(Protocol):
    def __call__(
        self, x: Any, axis: int | Sequence[int] | None = None, *, keepdims: bool = False
    ) -> Lazy: ...


def _named(op: str, function: _Function) -> _Function:
    function.__name__ = function.__qualname__ = op
    return function


def _unary(op: str) -> Callable[[Any], Lazy]:
    return _named(op, lambda x: apply(op, x))


def _binary(op: str) -> Callable[[Any, Any], Lazy]:
    return _named(op, lambda a, b: apply(op, a, b))


def _reduction(op: str) -> _Reduction:
    return _named(op, lambda x, axis=None, *, keepdims=False: reduce(op, x, axis, keepdims))


neg = _unary("neg")
abs = _unary("abs")
floor = _unary("floor")
ceil = _unary("ceil")
sqrt = _unary("sqrt")
rsqrt = _unary("rsqrt")
exp = _unary("exp")
expm1 = _unary("expm1")
log = _unary("log")
tanh = _unary("tanh")
sigmoid = _unary("sigmoid")
erf = _unary("erf")
sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
atan = _unary("atan")
add = _binary("add")
sub = _binary("sub")
mul = _binary("mul")
div = _binary("div")
floor_div = _binary("floor_div")
mod = _binary("mod")
power = _binary("power")
maximum = _binary("maximum")
minimum = _binary("minimum")
atan2 = _binary("atan2")
less = _binary("less")
less_equal = _binary("less_equal")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
equal = _binary("equal")
not_equal = _binary("not_equal")
sum = _reduction("sum")
mean = _reduction("mean")
max = _reduction("max")
min = _reduction("min")


def where(condition: Any, a: Any, b: Any) -> Lazy:
    """`a` where the condition holds, and else `b`. Both are computed."""
    return apply("where", condition, a, b)


def cast(x: Any, dtype: Any) -> Lazy:
    return lazy(x).astype(dtype)
