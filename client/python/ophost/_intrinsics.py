"""The kernel language's intrinsics, on NumPy's scalars and on Python's numbers, which are weak."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
CASTS = (*_INTEGERS, "float16", "float32", "float64")
_DTYPES = {name: np.dtype(name) for name in ("bool", *CASTS)}
_LIMITS = {_DTYPES[name]: (np.iinfo(name).min, np.iinfo(name).max) for name in _INTEGERS}


def convert(value: Any, dtype: np.dtype[Any]) -> Any:
    """What a cast or a store makes of a scalar."""
    if type(value) is dtype.type:
        return value
    is_float = isinstance(value, (float, np.floating))
    if not is_float and not isinstance(value, (int, np.integer, np.bool_)):
        raise TypeError(f"got {type(value).__name__}, expected a number")
    if dtype.kind not in "iu":
        # NumPy takes a Python int through float64, and so would round it twice.
        return dtype.type(np.int64(value) if type(value) is int and abs(value) < 2**63 else value)
    low, high = _LIMITS[np.dtype(dtype.type)]
    if is_float:
        return dtype.type(0 if math.isnan(value) else int(min(max(float(value), low), high)))
    return dtype.type((int(value) - low) % (high - low + 1) + low)


class KernelArray(np.ndarray[Any, Any]):
    """A tensor inside a kernel, whose stores convert as the language's do."""

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, convert(value, self.dtype))


def as_tensor(name: str, value: Any) -> KernelArray:
    array = np.asarray(value)
    if array.dtype.name not in _DTYPES:
        raise TypeError(f'input "{name}" has dtype {array.dtype}, which no kernel takes')
    return array.view(KernelArray)


def output_tensor(shape: Sequence[int], dtype: Any) -> KernelArray:
    name = dtype.name if isinstance(dtype, np.dtype) else dtype
    if name not in _DTYPES:
        raise TypeError(f"dtype is {dtype!r}, expected t.dtype or one of {', '.join(_DTYPES)}")
    return np.zeros(shape, name).view(KernelArray)


def allocate(shape: Sequence[int], dtype: Any, scope: str = "global") -> KernelArray:
    return output_tensor(shape, dtype)


def grid(shape: Iterable[int]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, shape))


def attr(name: str, value: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def block_realize(tensor: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def _promoted(operands: Sequence[Any]) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.result_type(*operands)
    return dtype


def _weak_as(operands: Sequence[Any], result: Any) -> Any:
    return result if any(isinstance(x, np.generic) for x in operands) else result.item()


def _numbers(name: str, operands: Sequence[Any]) -> list[Any]:
    """The operands in their promoted type, which must not be a tensor's bool."""
    dtype = _promoted([int(x) if type(x) is bool else x for x in operands])
    if dtype.kind == "b":
        raise TypeError(f"{name} takes no bool values; cast them first")
    return [convert(x, dtype) for x in operands]


def _real(function: Callable[..., Any], count: int = 1) -> Callable[..., Any]:
    """Computed in float64, so that a narrower result is as near as it can be."""

    def intrinsic(*operands: Any) -> Any:
        if len(operands) != count:  # a ufunc would take one more as its output
            raise TypeError(f"got {len(operands)} arguments, expected {count}")
        is_weak = not any(isinstance(x, np.generic) for x in operands)
        dtype = _DTYPES["float64"] if is_weak else np.promote_types(_promoted(operands), "float16")
        result = function(*(np.float64(convert(x, dtype)) for x in operands))
        return float(result) if is_weak else dtype.type(result)

    return intrinsic


def _sigmoid(x: Any) -> Any:
    small = np.exp(-abs(x))
    return (small if x < 0 else 1) / (1 + small)


def _rounding(function: np.ufunc) -> Callable[[Any], Any]:
    def intrinsic(x: Any) -> Any:
        value = convert(x, _promoted([x]))
        return _weak_as([x], function(value) if value.dtype.kind == "f" else value)

    return intrinsic


def _test(function: np.ufunc) -> Callable[[Any], Any]:
    return lambda x: _weak_as([x], function(convert(x, _promoted([x]))))


def _abs(x: Any) -> Any:
    return _weak_as([x], np.abs(convert(x, _promoted([x]))))


def _sign(x: Any) -> Any:
    return _weak_as([x], np.sign(*_numbers("sign", [x])))


def _power(a: Any, b: Any) -> Any:
    base, exponent = _numbers("power", [a, b])
    if base.dtype.kind != "f" and b < 0:
        if isinstance(a, np.generic) or isinstance(b, np.generic):
            raise ValueError(f"an integer cannot be raised to the negative power {b}")
        base = np.float64(base)
    return _weak_as([a, b], base**exponent)


def _ceil_div(a: Any, b: Any) -> Any:
    x, y = _numbers("ceil_div", [a, b])
    if x.dtype.kind == "f":
        return _weak_as([a, b], -(-x // y))
    return _weak_as([a, b], convert(-(-int(x) // int(y)), x.dtype))  # x may have no negative


def _extreme(beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def intrinsic(first: Any, second: Any, *others: Any) -> Any:
        operands, best = (first, second, *others), first
        for operand in operands[1:]:
            if beats(operand, best):
                best = operand
        return _weak_as(operands, convert(best, _promoted(operands)))

    return intrinsic


def _cast(dtype: np.dtype[Any]) -> Callable[[Any], Any]:
    return lambda x: convert(x, dtype)


INTRINSICS: dict[str, Any] = {
    **{f.__name__: f for f in (output_tensor, allocate, grid, attr, block_realize, len)},
    **dict.fromkeys(("range", "serial", "parallel", "vectorize", "reduce"), range),
    **{name: _cast(_DTYPES[name]) for name in CASTS},
    **{f.__name__: _real(f) for f in (np.sqrt, np.exp, np.expm1, np.log, np.tanh, math.erf)},
    **{f.__name__: _real(f) for f in (np.sin, np.cos, np.tan)},
    **{f.__name__: _rounding(f) for f in (np.floor, np.ceil, np.trunc)},
    **{f.__name__: _test(f) for f in (np.isnan, np.isinf, np.isfinite)},
    "rsqrt": _real(lambda x: 1 / np.sqrt(x)),
    "sigmoid": _real(_sigmoid),
    "atan": _real(np.arctan),
    "atan2": _real(np.arctan2, 2),
    "round": _rounding(np.rint),
    "abs": _abs,
    "sign": _sign,
    "power": _power,
    "ceil_div": _ceil_div,
    "min": _extreme(operator.lt),
    "max": _extreme(operator.gt),
    "inf": math.inf,
    "nan": math.nan,
}
