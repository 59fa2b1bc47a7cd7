"""Sorts the arguments and results of a wrapped op or fused function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ophost._backward import Forward, Layout, OpCall, each_output, flat, layout_of, nested
from ophost._errors import Error, InvalidArgument
from ophost._evaluator import results_in
from ophost._fused import Fused, constant_key
from ophost._graph_state import tracing
from ophost._lazy import Lazy, Node, graph_dtype
from ophost._op import Op, frozen
from ophost._pinned import check_timeout, pin
from ophost._roles import SKIP
from ophost._specs import Spec
from ophost._tensorflow_node import Step, apply, for_tensorflow, spec_of

_REMEDY = "TensorFlow has the old one, so undo the change, or wrap the op and trace it again"
_MAX_CALLS = 128  # whose gradients stay traced


def wrap(op: Op | Fused, *, timeout: float | None = None) -> Callable[..., Any]:
    """A function that takes the same arguments, with TensorFlow's tensors for arrays.

    Each call, and each of its gradient, has `timeout` seconds.
    """
    if not isinstance(op, (Op, Fused)):
        raise InvalidArgument(
            f"wrap takes an op or a fused function, and got a {type(op).__name__}"
        )
    check_timeout(timeout)
    wrapped = _WrappedOp(op, timeout) if isinstance(op, Op) else _WrappedFused(op, timeout)

    def function(*arguments: Any, **keywords: Any) -> Any:
        try:
            for option in {"out", "timeout"} & keywords.keys():
                raise InvalidArgument(f"a TensorFlow function takes no {option}")
            return wrapped(arguments, {name: _constant(name, x) for name, x in keywords.items()})
        except Error as error:
            raise for_tensorflow(error) from error

    function.__name__ = op.name if isinstance(op, Op) else getattr(op, "__name__", "fused")
    function.__doc__ = op.__doc__
    unconverted: Callable[..., Any] = tf.autograph.experimental.do_not_convert(function)
    return unconverted


def _constant(name: str, value: Any) -> Any:
    if tf.is_tensor(value):
        raise InvalidArgument(f'"{name}" is a tensor, expected a constant; inputs go by position')
    return value.name if isinstance(value, tf.DType) else frozen(value)


def _key(constants: Any) -> tuple[str, Any]:
    """For a cache, to which 1, 1.0 and True would be the same."""
    return repr(constants), constants


def _tensor(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.isnative:
        value = value.astype(value.dtype.newbyteorder("="))
    return tf.convert_to_tensor(value)


class _WrappedOp:
    def __init__(self, op: Op, timeout: float | None) -> None:
        self._op, self._timeout = pin(op, _REMEDY), timeout
        self._forward = functools.lru_cache(_MAX_CALLS)(functools.partial(_op_call, self._op))

    def _written(self, inputs: Sequence[Any]) -> list[tuple[Any, bool]]:
        """Each tensor, and whether the op writes to it. It gets a copy of those that it does."""
        schema = self._op.pinned
        written: list[tuple[Any, bool]] = []
        returned = {output.get("inplace") for output in schema["outputs"]}
        for index, given in enumerate(inputs):
            is_mutable = bool(self._op._roles.mutables >> index & 1)
            for x in flat([given]):
                name = schema["inputs"][index]["name"] if is_mutable else None
                if name and name not in returned and not isinstance(x, tf.Variable):
                    raise InvalidArgument(
                        f'op "{self._op.name}" writes to input "{name}", which must therefore be '
                        "a tf.Variable"
                    )
                if name and isinstance(x, tf.Variable) and any(w and y is x for y, w in written):
                    raise InvalidArgument(
                        f'op "{self._op.name}" got one variable for two inputs that it writes to'
                    )
                written.append((x, is_mutable))
        return written

    def __call__(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        op, n_outputs = self._op, len(self._op.pinned["outputs"])
        inputs = [
            ([*x] if op._roles.lists >> i & 1 else _tensor(x))
            if isinstance(x, (list, tuple))
            else x
            for i, x in enumerate(arguments)
        ]
        layout, written = layout_of(inputs), self._written(inputs)
        tensors = [_tensor(x) for x, _ in written]
        variables = [
            i
            for i, (x, is_mutable) in enumerate(written)
            if is_mutable and isinstance(x, tf.Variable)
        ]
        outputs: list[int | None] = []

        def run(*arrays: Any) -> list[Any]:
            own = [np.array(x) if w else x for x, (_, w) in zip(arrays, written, strict=True)]
            results = op.run(*nested(layout, own), **keywords, timeout=self._timeout)
            outputs[:] = layout_of(results := each_output(results, n_outputs))
            return [*flat(results), *(own[i] for i in variables)]

        def specs() -> list[Spec]:
            op.check()
            found = op.infer(*nested(layout, map(spec_of, tensors)), **keywords)
            outputs[:] = layout_of(found)
            if any(spec is ... or spec.dtype is None for spec in flat(found)):
                raise InvalidArgument(
                    f'op "{op.name}": the number and dtypes of its outputs are not known until it '
                    "runs, so it cannot be traced"
                )
            return [*flat(found), *(spec_of(tensors[i]) for i in variables)]

        def forward() -> Forward:
            if variables:
                raise for_tensorflow(
                    InvalidArgument(f'op "{op.name}" writes to a variable, so it has no gradient')
                )
            return self._forward((*layout,), (*outputs,), _key((*keywords.items(),)))

        results = apply(Step(run, specs, forward, self._timeout), tensors)
        for index in reversed(variables):
            written[index][0].assign(results.pop())
        results = nested(outputs, results)
        return results[0] if n_outputs == 1 else tuple(results) or None


def _op_call(op: Any, inputs: Layout, outputs: Layout, keywords: tuple[str, Any]) -> OpCall:
    return OpCall(op, inputs, outputs, dict(keywords[1]))


class _FusedCall(Forward):
    """A call of a fused function, with SKIP in the place of each tensor."""

    def __init__(self, fused: Fused, constants: tuple[str, Any]) -> None:
        super().__init__(fused._connection, fused._precise)
        self.fused, (self._arguments, keywords) = fused, constants[1]
        self.keywords = dict(keywords)

    def arguments(self, tensors: Sequence[Any]) -> list[Any]:
        rest = iter(tensors)
        return [next(rest) if x is SKIP else x for x in self._arguments]

    def traced(self, tensors: Sequence[Lazy]) -> Any:
        constants = {name: x for name, x in self.keywords.items() if name != "device"}
        return self.fused(*self.arguments(tensors), **constants)

    def lazily(self, *tensors: Lazy) -> list[Lazy]:
        return results_in(self.traced(tensors))


def _placeholder(tensor: Any) -> Lazy:
    dtype, shape = spec_of(tensor)
    if shape is None:
        raise InvalidArgument("a fused function needs the rank of each tensor to be known")
    return Node("input", ()).add_output(graph_dtype(dtype), shape)


class _WrappedFused:
    def __init__(self, fused: Fused, timeout: float | None) -> None:
        self._timeout = timeout
        self._call = functools.lru_cache(_MAX_CALLS)(functools.partial(_FusedCall, fused))

    def __call__(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        is_tensor = [tf.is_tensor(x) or isinstance(x, np.ndarray) for x in arguments]
        pairs = [*zip(arguments, is_tensor, strict=True)]
        tensors = [_tensor(x) for x, yes in pairs if yes]
        places = tuple(SKIP if yes else _constant("", x) for x, yes in pairs)
        constant_key((*places, *keywords.values()))  # refuses what the cache could not hash
        call = self._call(_key((places, (*keywords.items(),))))
        is_single = False

        def in_a_row(results: Any) -> list[Any]:
            nonlocal is_single
            is_single = not isinstance(results, (list, tuple))
            return [results] if is_single else [*results]

        def run(*arrays: Any) -> list[Any]:
            arguments = call.arguments(arrays)
            return in_a_row(call.fused(*arguments, **call.keywords, timeout=self._timeout))

        def specs() -> list[Spec]:
            placeholders = [*map(_placeholder, tensors)]
            with tracing():  # or a stateful op would run now
                results = results_in(in_a_row(call.traced(placeholders)))
            return [Spec(y.dtype, y._shape) for y in results]

        results = apply(Step(run, specs, lambda: call, self._timeout), tensors)
        return results[0] if is_single else tuple(results)
