"""Gradients for the frameworks, whose autograd knows tensors only in a flat row."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any

from ophost import _gradients
from ophost._connection import Connection
from ophost._errors import InvalidArgument
from ophost._fused import Fused
from ophost._lazy import Lazy
from ophost._op import Op
from ophost._pinned import PinnedOp, pin
from ophost._specs import dtype_name

Layout = Sequence[int | None]
"""For each input or output: None if it is absent, ONE, or the length of its list."""
ONE = -1

_REMEDY = "Run the backward pass again"


def layout_of(values: Iterable[Any]) -> Layout:
    return [None if x is None else len(x) if isinstance(x, list) else ONE for x in values]


def flat(values: Iterable[Any]) -> list[Any]:
    lists = (x if isinstance(x, list) else [x] for x in values if x is not None)
    return [item for items in lists for item in items]


def nested(layout: Layout, tensors: Iterable[Any]) -> list[Any]:
    rest = iter(tensors)
    return [
        n if n is None else next(rest) if n == ONE else [next(rest) for _ in range(n)]
        for n in layout
    ]


def each_output(results: Any, n_outputs: int) -> Sequence[Any]:
    """What a call returned, with a place for each output."""
    return [results] if n_outputs == 1 else results or ()


class Forward(abc.ABC):
    """A function of tensors that can be differentiated."""

    def __init__(self, connection: Connection, precise: bool) -> None:
        self.connection, self.precise = connection, precise
        self._backwards: dict[object, Backward] = {}

    @abc.abstractmethod
    def lazily(self, *tensors: Lazy) -> list[Lazy]: ...

    def await_graphs(self) -> None:  # noqa: B027
        """Keeps a graph of its gradient from being older than its own last call."""

    def backward(self, n_inputs: int, wanted: Sequence[int]) -> Backward:
        """It is kept, with what it has traced."""
        key = n_inputs, *wanted
        if key not in self._backwards:
            self._backwards[key] = Backward(self, n_inputs, wanted)
        return self._backwards[key]


class OpCall(Forward):
    """A call of an op, with all settled but its tensors."""

    def __init__(
        self, op: PinnedOp, inputs: Layout, outputs: Layout, keywords: dict[str, Any]
    ) -> None:
        self.op, self.inputs, self.outputs, self.keywords = op, inputs, outputs, keywords
        super().__init__(op._connection, op._choices.precise)
        self._gradient: tuple[object, Op | None] = None, None

    def lazily(self, *tensors: Lazy) -> list[Lazy]:
        if self.op._roles.stateful:  # the graph would have a state of its own
            raise InvalidArgument(
                f'op "{self.op.name}" is stateful, so only an op can be its gradient'
            )
        results = self.op(*nested(self.inputs, tensors), **self.keywords)
        return flat(each_output(results, len(self.outputs)))

    def await_graphs(self) -> None:
        self.op.await_graphs()

    def gradient_op(self) -> Op | None:
        """Bound once, for as long as it stays the op's gradient.

        One that writes to an input is left to a graph, since autograd may use that tensor again.
        """
        source = self.connection.gradients.get(self.op.name), self.op.pinned.get("gradient")
        if source != self._gradient[0]:
            found = _gradients.gradient_of(self.op, self.op.pinned)
            self._gradient = source, pin(found, _REMEDY) if isinstance(found, Op) else None
        gradient = self._gradient[1]
        return None if gradient is None or gradient._roles.mutables else gradient

    def gradients(
        self, gradient: Op, inputs: Sequence[Any], upstream: Sequence[Any], **options: Any
    ) -> list[Any]:
        schema, given = self.op.pinned, nested(self.inputs, inputs)
        attrs = _gradients.defaults_of(schema) | dict(self.op.attrs) | self.keywords
        attrs = {attr["name"]: attrs[attr["name"]] for attr in schema["attrs"]}
        try:
            returned = _gradients.call_gradient(
                gradient, schema, given, nested(self.outputs, upstream), attrs | options
            )
        except InvalidArgument:  # perhaps for a reload, which the next binding will follow
            self._gradient = None, None
            raise
        return _gradients.checked(schema, given, returned, _describe)


def _describe(array: Any) -> str:
    return f"{dtype_name(array.dtype)}{[*array.shape]}"


class Backward(Forward):
    """From a forward's inputs and then an upstream gradient for each of its outputs, to the
    gradients of the inputs that are `wanted`."""

    def __init__(self, forward: Forward, n_inputs: int, wanted: Sequence[int]) -> None:
        self._forward, self._n_inputs, self._wanted = forward, n_inputs, wanted
        super().__init__(forward.connection, forward.precise)
        self._fused = Fused(self.connection, self.lazily, True, self.precise)

    def lazily(self, *tensors: Lazy) -> list[Lazy]:
        inputs = tensors[: self._n_inputs]
        results = self._forward.lazily(*inputs)
        for y in (*results, *(inputs[i] for i in self._wanted)):
            if y.dtype.kind != "f" and not y.dtype.name.startswith(_gradients.EXACT):
                raise InvalidArgument(
                    f"no gradient passes through a tensor of {y.dtype.name} in a graph; it needs "
                    "one op whose gradient is an op that writes to no input"
                )
        pairs = zip(results, tensors[self._n_inputs :], strict=True)
        outputs, upstream = zip(*[(y, u) for y, u in pairs if y.dtype.kind == "f"], strict=True)
        gradients: list[Lazy] = _gradients.grad(
            outputs, [inputs[i] for i in self._wanted], upstream
        )
        return gradients

    def await_graphs(self) -> None:
        self._forward.await_graphs()

    def run(self, *tensors: Any, timeout: float | None) -> list[Any]:
        forward = self._forward
        # An op alone needs no graph, and so takes every dtype.
        if isinstance(forward, OpCall) and (gradient := forward.gradient_op()):
            inputs, upstream = tensors[: self._n_inputs], tensors[self._n_inputs :]
            gradients = forward.gradients(gradient, inputs, upstream, timeout=timeout)
            return [gradients[i] for i in self._wanted]
        self.await_graphs()
        return [*self._fused(*tensors, timeout=timeout)]
