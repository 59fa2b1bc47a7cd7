"""The dtypes and shapes of the standard ops, so that a mistake is raised on its own line."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ophost._errors import InvalidArgument, prefixed
from ophost._lazy import DTYPES, Lazy, Node, Number, Shape, is_number, lazy, refuse_opaque

_COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_OF_BITS = {"and", "or", "xor", "invert"}
_NOT_OF_BOOLS = {"neg", "sub", "floor_div", "mod", "power"}
_TO_FLOATS = {"sqrt", "rsqrt", "exp", "expm1", "log", "tanh", "sigmoid", "erf"}
_TO_FLOATS |= {"sin", "cos", "tan", "atan", "atan2"}
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2}
_MAX_PIECES = 256


def _tensor(op: str, value: Any) -> Lazy:
    try:
        x = lazy(value)
    except InvalidArgument as error:
        raise prefixed(f"{op}: " if value is None else f"{op}: an operand ", error) from None
    refuse_opaque(op, x.dtype)
    return x


def _agreed(extents: Sequence[int | None]) -> int | None:
    """One that an op decides is checked when the graph runs."""
    known = {*extents} - {None}
    if len(known) > 1:
        raise ValueError
    return known.pop() if known else None


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(_agreed([n for n in column if n != 1] or [1]) for column in columns)


def _weak_dtype(number: Number) -> np.dtype[Any]:
    return DTYPES[
        "bool" if isinstance(number, bool) else "int64" if isinstance(number, int) else "float64"
    ]


def _promoted(operands: Sequence[Lazy | Number]) -> np.dtype[Any]:
    """As in NumPy 2, whichever is installed."""
    strong = [x.dtype for x in operands if isinstance(x, Lazy)]
    weak = [_weak_dtype(x) for x in operands if not isinstance(x, Lazy)]
    dtype = functools.reduce(np.promote_types, strong, DTYPES["bool"])
    return max([dtype, *weak], key=lambda candidate: _KINDS[candidate.kind])


def _result_dtype(op: str, operands: Sequence[Lazy | Number]) -> np.dtype[Any]:
    dtype = _promoted(operands)
    if (op in _OF_BITS and dtype.kind == "f") or (op in _NOT_OF_BOOLS and dtype.kind == "b"):
        raise InvalidArgument(f"{op} takes no {dtype}; cast with astype()")
    if op in _TO_FLOATS:
        dtype = np.promote_types(dtype, "float16")
    if op == "div" and dtype.kind != "f":
        dtype = DTYPES["float64"]
    limits = np.iinfo(dtype if dtype.kind in "iu" and op not in _COMPARISONS else "int64")
    for x in operands:
        if isinstance(x, int) and not limits.min <= x <= min(limits.max, 2**63 - 1):
            raise InvalidArgument(
                f"{op}: {x} does not fit {limits.dtype if x < 2**63 else 'int64'}"
            )
    return DTYPES["bool"] if op in _COMPARISONS else dtype


def apply(op: str, *arguments: Any) -> Lazy:
    operands = [x if is_number(x) else _tensor(op, x) for x in arguments]
    if not any(isinstance(x, Lazy) for x in operands):
        operands[0] = lazy(operands[0])
    shapes = [x._shape for x in operands if isinstance(x, Lazy)]
    try:
        shape = shapes[0] if len({*shapes}) == 1 else _broadcast(shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise InvalidArgument(f"{op}: the shapes {listed} do not broadcast") from None
    dtype = _result_dtype(op, operands[1:] if op == "where" else operands)
    return Node(op, operands).add_output(dtype, shape)


def _axis_of(op: str, x: Lazy, axis: Any) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__") or not -x.ndim <= axis < x.ndim:
        raise InvalidArgument(f"{op}: {axis!r} is no axis of a tensor of shape {x._shape}")
    return operator.index(axis) % x.ndim


def reduce(op: str, array: Any, axis: int | Sequence[int] | None, keepdims: bool) -> Lazy:
    x = _tensor(op, array)
    given = range(x.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = sorted(_axis_of(op, x, one) for one in given)
    if len({*axes}) < len(axes):
        raise InvalidArgument(f"{op}: {axis} has an axis twice")
    if op in ("max", "min") and any(x._shape[one] == 0 for one in axes):
        raise InvalidArgument(f"{op}: the shape {x._shape} has no element along that axis")
    dtype = x.dtype
    if dtype.kind != "f" and op in ("sum", "mean"):
        dtype = DTYPES["float64" if op == "mean" else "uint64" if dtype.kind == "u" else "int64"]
    shape = tuple(
        1 if i in axes else n for i, n in enumerate(x._shape) if keepdims or i not in axes
    )
    return Node(op, [x], axes=axes, keepdims=bool(keepdims)).add_output(dtype, shape)


def split(array: Any, sections: int | Sequence[int], axis: int = 0) -> list[Lazy]:
    """That many equal pieces; or, as in NumPy, the pieces between the indices of a list."""
    x = _tensor("split", array)
    sections = sections.tolist() if isinstance(sections, np.ndarray) else sections
    axis = _axis_of("split", x, axis)
    extent, node = x._shape[axis], Node("split", [x], axis=axis)
    count = len(sections) + 1 if isinstance(sections, Sequence) else operator.index(sections)
    if not 0 < count <= _MAX_PIECES:
        raise InvalidArgument(f"split: got {count} pieces, expected 1 to {_MAX_PIECES}")
    if extent is None:
        if isinstance(sections, Sequence):
            raise InvalidArgument("split: an op decides that extent, so give a count of pieces")
        sizes: list[Any] = [None] * count
    elif isinstance(sections, Sequence):
        cuts = [slice(cut).indices(extent)[1] for cut in (0, *sections, extent)]
        sizes = node.fields["sizes"] = np.diff(cuts).tolist()
        if min(sizes) < 0:
            raise InvalidArgument(f"split: the indices {sections} are not in order")
    elif extent % count:
        raise InvalidArgument(f"split: the extent {extent} is no multiple of {count}")
    else:
        sizes = [extent // count] * count
    return [node.add_output(x.dtype, (*x._shape[:axis], n, *x._shape[axis + 1 :])) for n in sizes]


def concat(arrays: Sequence[Any], axis: int = 0) -> Lazy:
    """The tensors side by side along an axis, in their promoted dtype."""
    pieces = [_tensor("concat", array) for array in arrays]
    if not 0 < len(pieces) <= _MAX_PIECES:
        raise InvalidArgument(f"concat: got {len(pieces)} tensors, expected 1 to {_MAX_PIECES}")
    axis = _axis_of("concat", pieces[0], axis)
    shapes = [piece._shape for piece in pieces]
    try:
        shape = tuple(
            _agreed(column) if i != axis else None if None in column else sum(column)
            for i, column in enumerate(zip(*shapes, strict=True))
        )
    except ValueError:
        raise InvalidArgument(
            f"concat: the shapes {shapes} differ in more than axis {axis}"
        ) from None
    return Node("concat", pieces, axis=axis).add_output(_promoted(pieces), shape)
