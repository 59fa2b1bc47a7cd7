"""Works out an op's output shapes on a framework's symbols, where Op.infer knows only numbers.

It checks nothing: libophost has parsed these types, and Op.infer has matched the inputs.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

Extents = Sequence[Any]

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


class Arithmetic(NamedTuple):
    """What operators cannot do on symbols without settling their values."""

    min: Callable[[Any, Any], Any]
    max: Callable[[Any, Any], Any]
    broadcast: Callable[..., Extents]
    unknown: Callable[[], Any]


def _items(tensor_type: str) -> list[str]:
    """What stands between the commas, without spaces."""
    items, depth = [""], 0
    for c in "".join(tensor_type.partition("[")[2].split())[:-1]:
        depth += (c in "([") - (c in ")]")
        items[-1:] = [items[-1], ""] if c == "," and not depth else [items[-1] + c]
    return [item for item in items if item]


def _is_run(item: str) -> bool:
    return item.startswith(("*", "...", "broadcast("))


def leaves_shape_open(tensor_type: str) -> bool:
    """Whether a call can give the output another shape than the schema does."""
    items = (item.partition("@")[0] for item in _items(tensor_type))
    return "[" not in tensor_type or any(item in ("?", "*") for item in items)


@functools.lru_cache(1024)
def _parsed(expression: str) -> ast.expr:
    """A name may be one of Python's keywords, and a number may start with 0."""
    text = re.sub(r"\w+", lambda w: str(int(w[0])) if w[0].isdigit() else f"_{w[0]}", expression)
    return ast.parse("".join(text.split()), mode="eval").body


class Solver:
    """For one call. An input is None, a list, or what has `shape` and `itemsize`."""

    def __init__(
        self,
        schema: dict[str, Any],
        inputs: Sequence[Any],
        attrs: dict[str, Any],
        arithmetic: Arithmetic,
    ) -> None:
        self._schema, self._arithmetic = schema, arithmetic
        self._values: dict[str, Any] = {"true": 1, "false": 0, **attrs}
        self._sums: dict[str, Any] = {}
        self._tensors: dict[str, Sequence[Any]] = {x["name"]: [] for x in schema["inputs"]}
        for declared, given in zip(schema["inputs"], inputs, strict=False):
            tensors = given if isinstance(given, (list, tuple)) else [given] * (given is not None)
            self._tensors[declared["name"]] = tensors
            self._learn(_items(declared["type"]), [tuple(tensor.shape) for tensor in tensors])

    def _learn(self, items: list[str], shapes: list[Extents]) -> None:
        sums: dict[str, dict[int, Any]] = {}
        for number, shape in enumerate(shapes):
            for item, span in self._spans(items, len(shape)):
                if _is_run(item) and item != "*":
                    self._values.setdefault(item, shape[span])
                elif item.isidentifier():
                    self._values.setdefault(item, shape[span.start])
                    sums.setdefault(item, {})[number] = shape[span.start]
        for name, extents in sums.items():
            self._sums.setdefault(name, sum(extents.values()))

    def _run(self, item: str) -> Extents | None:
        if not item.startswith("broadcast("):
            return self._values.get(item)
        names = re.findall(r"\w+", item)[1:]
        return self._arithmetic.broadcast(*(x.shape for n in names for x in self._tensors[n]))

    def _spans(self, items: list[str], rank: int, start: int = 0) -> Iterator[tuple[str, slice]]:
        """Each item with its dimensions. An `@` parts the runs whose length is not known."""
        for place, item in enumerate(items):
            name, _, attr = item.partition("@")
            if attr:
                axis = self._values[attr] % rank
                yield from self._spans(items[:place], axis)
                yield from self._spans([name, *items[place + 1 :]], rank, axis)
                return
        runs = [self._run(item) if _is_run(item) else [None] for item in items]
        spare = rank - start - sum(len(run) for run in runs if run is not None)
        for item, run in zip(items, runs, strict=True):
            length, spare = (spare, 0) if run is None else (len(run), spare)
            yield item, slice(start, start + length)
            start += length

    def shape(self, output: dict[str, Any], item: int, known: Extents) -> list[Any]:
        """Fills in what is None in `known`, for an output, or for that item of a list."""
        self._item, shape = item, [*known]
        items = _items(output["type"])
        if "[" not in output["type"]:
            items, self._values["*?"] = ["*?"], self._default_shape(output, item)
        for text, span in self._spans(items, len(known)):
            if None in known[span]:
                extents = self._run(text) if _is_run(text) else [self._extent(text)]
                for offset, axis in enumerate(range(span.start, span.stop)):
                    if shape[axis] is None:
                        shape[axis] = extents[offset] if extents else self._arithmetic.unknown()
        self._tensors[output["name"]] = [*self._tensors.get(output["name"], ()), _Shaped(shape)]
        return shape

    def _default_shape(self, output: dict[str, Any], item: int) -> Extents | None:
        if self._schema.get("infer"):
            return None
        tied = re.match(r"\s*dtype\s*\(\s*(\w+)", output["type"])
        models = self._tensors[tied[1] if tied else self._schema["inputs"][0]["name"]]
        return tuple(models[item if item < len(models) else 0].shape)

    def _extent(self, item: str) -> Any:
        name, is_bounded, _ = item.partition("<=")
        if item != "?" and not is_bounded:
            return self._evaluate(_parsed(item))
        extent = self._values[name] = self._arithmetic.unknown()
        return extent

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._values.get(name[1:], self._item)  # only `i` has no entry
            case ast.UnaryOp(_, operand):
                return -self._evaluate(operand)
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](self._evaluate(left), self._evaluate(right))
            case ast.Subscript(values, index):
                return self._evaluate(values)[self._evaluate(index)]
            case ast.Call(ast.Name(function), [ast.Name(name)]):
                return self._measure(function[1:], name[1:])
            case ast.Call(ast.Name("_ceil_div"), [a, b]):
                return -(-self._evaluate(a) // self._evaluate(b))
            case ast.Call(ast.Name(function), arguments):
                choose = getattr(self._arithmetic, function[1:])
                return functools.reduce(choose, map(self._evaluate, arguments))
        raise AssertionError(ast.dump(node))

    def _measure(self, function: str, name: str) -> Any:
        if function == "sum":
            return self._sums[name] if name in self._sums else sum(self._values[name])
        if function == "len":
            return len(self._tensors[name] if name in self._tensors else self._values[name])
        tensors = self._tensors[name]
        if function == "rank":
            return len(tensors[0].shape)
        return sum(
            math.prod(x.shape) * (x.itemsize if function == "nbytes" else 1) for x in tensors
        )


class _Shaped(NamedTuple):
    shape: Extents
