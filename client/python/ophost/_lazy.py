"""Lazy tensors, and the nodes that make them. The daemon's compiler checks all of this again."""

from __future__ import annotations

import os
import reprlib
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from ophost import _native
from ophost._errors import InvalidArgument
from ophost._specs import dtype_name, input_spec

if TYPE_CHECKING:
    from ophost._op import Op

Shape = tuple[Any, ...]  # of ints, and None for an extent that an op decides
Number = bool | int | float

DTYPES = {name: np.dtype(name) for name in ["bool", "float16", "float32", "float64"]}
DTYPES |= {
    f"{u}int{bits}": np.dtype(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)
}
_PACKAGE = os.path.dirname(__file__) + os.sep


class _Watch(threading.local):
    n_shape_reads = 0  # a trace that has looked at no shape holds for all sizes
    trace: list[Node] | None = None  # while one runs, its calls of stateful ops


watch = _Watch()


class Opaque(str):
    """A dtype that only called ops take. It is its name, since NumPy does not know them all."""

    __slots__ = ()
    kind = "V"

    @property
    def name(self) -> str:
        return str(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self.name == str(dtype_name(other))
        except InvalidArgument:
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class Node:
    """An input with its `array`; or an `op`, with the `fields` that the graph's text gives it."""

    __slots__ = ("array", "callee", "fields", "inputs", "op", "outputs", "place", "sample", "types")

    def __init__(self, op: str, inputs: Sequence[Any], **fields: Any) -> None:
        self.op, self.inputs, self.fields = op, fixed(inputs), fields
        self.array: Any = None
        self.sample: Any = None  # values that may tell an op's output's rank
        self.callee: Op | None = None
        self.outputs: list[Any] = []  # each a number in `types`, a list of them, or None
        self.types: list[tuple[np.dtype[Any], Shape]] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        self.place = (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)

    def add_value(self, dtype: np.dtype[Any], shape: Shape) -> Lazy:
        if self.op == "grad" and not self.types:  # its fields have tensors too
            self.fields = fixed(self.fields)
        self.types.append((dtype, shape))
        value = Lazy(self, len(self.types) - 1)
        value._scope = watch.trace if self.op != "input" or self.callee else False
        return value

    def add_output(self, dtype: np.dtype[Any], shape: Shape) -> Lazy:
        self.outputs.append(len(self.types))
        return self.add_value(dtype, shape)

    def sources(self) -> Iterator[Lazy]:
        return lazies_in([self.inputs, self.fields])


def fixed(value: Any) -> Any:
    """With each lazy tensor as it is now, whatever an op may do to it later."""
    if isinstance(value, Lazy):
        return Lazy(value._node, value._index)
    if isinstance(value, (list, tuple)):
        return [*map(fixed, value)]
    if isinstance(value, dict):
        return {key: fixed(item) for key, item in value.items()}
    return value


def lazies_in(value: Any) -> Iterator[Lazy]:
    if isinstance(value, Lazy):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from lazies_in(item)


def in_order(results: Iterable[Lazy]) -> list[Node]:
    """What they need, each node after its sources. A chain may be longer than Python's stack."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Lazy]]] = [(None, iter(results))]
    while stack:
        node, rest = stack[-1]
        source = next((value._node for value in rest if value._node not in seen), None)
        if source is not None:
            seen.add(source)
            stack.append((source, source.sources()))
            continue
        stack.pop()
        if node is not None:
            order.append(node)
    return order


def graph_dtype(dtype: Any) -> np.dtype[Any]:
    name = dtype_name(dtype)
    if name is None or not _native.is_dtype(name):
        raise InvalidArgument(f"a graph takes no {name}")
    return DTYPES[name] if name in DTYPES else cast("np.dtype[Any]", Opaque(name))


def refuse_opaque(op: str, dtype: np.dtype[Any]) -> None:
    if dtype.name not in DTYPES:
        name = "bytes or str" if dtype.name == "bytes" else dtype.name
        raise InvalidArgument(
            f"{op} takes no {name}, which can only pass between ops that are not kernels; the "
            f"standard ops take {', '.join(DTYPES)}"
        )


def is_number(value: object) -> bool:
    """Python's own, which takes the dtype of what it meets."""
    return isinstance(value, (bool, int, float)) and not isinstance(value, np.generic)


def lazy(array: Any) -> Lazy:
    """A lazy tensor that stands for an array, which is read when the graph is evaluated."""
    return lazy_input(array, isinstance(array, str))


def lazy_input(array: Any, takes_strings: bool) -> Lazy:
    if isinstance(array, Lazy):
        return array
    if array is None:
        raise InvalidArgument("got None, expected a tensor or a number")
    if isinstance(array, (list, tuple)) and any(True for _ in lazies_in(array)):
        raise InvalidArgument(f"got {reprlib.repr(array)}, expected one tensor; see graph.concat")
    if not takes_strings and isinstance(array, (bool, int, float, np.generic, list, tuple)):
        numbers = np.asarray(array)
        takes_strings = numbers.dtype.kind in "SU"  # which would drop NULs from their ends
        array = array if takes_strings else numbers
    dtype, shape = input_spec(array, takes_strings, None)[:2]
    node = Node("input", ())
    node.array = node.sample = array
    return node.add_output(graph_dtype(dtype), shape)


def _operator(op: str, *, is_reflected: bool = False) -> Any:
    def method(self: Lazy, /, *other: Any) -> Lazy:
        from ophost._standard import apply

        return apply(op, *other, self) if is_reflected else apply(op, self, *other)

    return method


def _operators(op: str) -> tuple[Any, Any]:
    return _operator(op), _operator(op, is_reflected=True)


def _reduction(op: str) -> Any:
    def method(
        self: Lazy, axis: int | Sequence[int] | None = None, *, keepdims: bool = False, **rest: Any
    ) -> Lazy:
        from ophost._standard import reduce

        if rest:
            raise TypeError(
                f"a lazy tensor's {op} takes only axis and keepdims, and got {', '.join(rest)}; "
                f"in place of np.{op}, use graph.{op}"
            )
        return reduce(op, self, axis, keepdims)

    return method


class Lazy:
    """A tensor that a graph will compute. Operators and ops on it add nodes to that graph."""

    __slots__ = ("_index", "_node", "_scope")
    __array_ufunc__ = None  # so that `array + lazy` comes here
    _is_ophost_lazy = True  # for the extension

    def __init__(self, node: Node, index: int) -> None:
        self._node, self._index = node, index
        self._scope: object = False  # the watch.trace in which an op may change it

    @property
    def _shape(self) -> Shape:
        return self._node.types[self._index][1]

    @property
    def _key(self) -> tuple[Node, int]:
        return self._node, self._index

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._node.types[self._index][0]

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def shape(self) -> Shape:
        """A fused function that reads this is traced and compiled for each shape."""
        watch.n_shape_reads += 1
        return self._shape

    def astype(self, dtype: Any) -> Lazy:
        wanted = graph_dtype(dtype)
        if wanted.name != self.dtype.name:
            refuse_opaque("cast", self.dtype)
            refuse_opaque("cast", wanted)
        return Node("cast", [self], dtype=wanted.name).add_output(wanted, self._shape)

    def copy(self) -> Lazy:
        """An equal tensor, which an op may change without changing this one."""
        return self.astype(self.dtype)

    @property
    def T(self) -> NoReturn:
        raise AttributeError(
            "a lazy tensor cannot be transposed; use a kernel from host.compile, or pass array.T"
        )

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("power")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("invert")
    __hash__ = object.__hash__
    sum, mean, max, min = (
        _reduction("sum"),
        _reduction("mean"),
        _reduction("max"),
        _reduction("min"),
    )

    __pos__ = copy

    def __matmul__(self, other: object) -> NoReturn:
        raise TypeError("a lazy tensor has no @; use an op such as gemm, or a kernel")

    __rmatmul__ = __matmul__

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a lazy tensor has no value until its graph is evaluated, so it cannot be a bool; use "
            "graph.where for `if`, and &, | and ~ for `and`, `or` and `not`"
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a lazy tensor has no values until host.evaluate computes them")

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a lazy tensor takes no index; use graph.split, or a kernel from host.compile"
        )

    def __repr__(self) -> str:
        return f"<ophost.graph.Lazy {self.dtype}{[*self._shape]} from {self._node.op}>"
