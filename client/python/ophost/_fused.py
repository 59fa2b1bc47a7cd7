"""A Python function of tensors, traced into graphs."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ophost._errors import BuildError, Error, InvalidArgument
from ophost._evaluator import bind_graph, profile, results_in
from ophost._graph_text import GraphText
from ophost._lazy import Lazy, is_number, lazies_in, lazy, watch
from ophost._op import Op
from ophost._plan import Plan

if TYPE_CHECKING:
    from ophost._connection import Connection
    from ophost._future import Future

_OPTIONS = frozenset({"out", "device", "timeout"})
_CONSTANTS = (
    int,
    float,
    str,
    bytes,
    type(None),
    enum.Enum,
    type,
    FunctionType,
    np.generic,
    np.dtype,
    Op,
)
_MAX_TRACES = 128
_REFUSALS = InvalidArgument, BuildError  # the second after a reload has changed an op's schema


def _is_tensor(value: object) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) or (
        hasattr(value, "__dlpack__") and not isinstance(value, type)
    )


def _constant(value: Any) -> object:
    """As a key, where 1, 1.0 and True differ, and so do the two zeros."""
    if isinstance(value, (tuple, list)):
        return type(value), *map(_constant, value)
    if _is_tensor(value) and not isinstance(value, np.generic):
        raise InvalidArgument(
            "a fused function takes each tensor as an argument of its own, by position"
        )
    # Any other object could change between calls, and the trace would not.
    if not isinstance(value, _CONSTANTS):
        raise InvalidArgument(
            f"a fused function takes tensors and constants, and got a {type(value).__name__}"
        )
    return type(value), repr(value) if is_number(value) or isinstance(value, np.generic) else value


def _own_node(value: Any) -> Any:
    """A gradient by one argument must not pass through another that was made from it."""
    return (
        lazy(value).astype(value.dtype) if isinstance(value, Lazy) or _is_tensor(value) else value
    )


class _Call:
    """A call's arguments, sorted."""

    __slots__ = ("arguments", "constants", "options", "shapes", "signature", "tensors")

    def __init__(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
        self.arguments = arguments
        self.options = {name: keywords.pop(name) for name in _OPTIONS & keywords.keys()}
        self.constants = keywords
        self.tensors, self.shapes = [], []
        signature: list[object] = [(name, _constant(value)) for name, value in keywords.items()]
        for value in arguments:
            if _is_tensor(value):
                self.tensors.append(value)
                self.shapes.append(shape := tuple(value.shape))
                signature.append((value.dtype, *[extent == 1 for extent in shape]))
            else:
                signature.append(_constant(value))
        self.signature = tuple(signature)

    @property
    def exact(self) -> object:
        return self.signature, *self.shapes


class _Trace(NamedTuple):
    graph: GraphText
    op: Op
    is_sized: bool
    wraps: bool  # its one result is in a tuple

    def run(self, call: _Call) -> Any:
        results = self.op(*call.tensors, *self.graph.arrays, **call.options)
        return (results,) if self.wraps else results


class Fused:
    """From Host.fuse. It takes the function's arguments, and `out`, `device` and `timeout`."""

    def __init__(
        self, connection: Connection, function: Callable[..., Any], fuse: bool, precise: bool
    ) -> None:
        if not callable(function):
            raise InvalidArgument(f"fuse takes a function, and got a {type(function).__name__}")
        with contextlib.suppress(ValueError):  # it has no signature
            for name in _OPTIONS & inspect.signature(function).parameters.keys():
                raise InvalidArgument(f'"{name}" is an option of every call; rename that parameter')
        functools.update_wrapper(self, function, updated=())
        self._connection, self._function, self._fuse, self._precise = (
            connection,
            function,
            fuse,
            precise,
        )
        self._forget()
        connection.fused.add(self)

    def _forget(self) -> None:
        self._traces: dict[object, _Trace] = {}
        self._only: Op | None = None

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        # While there is one trace, its op does the checking, and refuses before anything runs.
        only = self._only
        if only is not None and (not keywords or keywords.keys() <= _OPTIONS):
            try:
                return only(*arguments, **keywords)
            except _REFUSALS as error:
                return self._dispatch(arguments, keywords, (only, error))
        return self._dispatch(arguments, keywords, None)

    def _dispatch(
        self,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        refusal: tuple[Op, Error] | None,
    ) -> Any:
        if any(True for _ in lazies_in(arguments)):
            return self._function(*map(_own_node, arguments), **keywords)
        call = _Call(arguments, keywords)
        trace = self._traces.get(call.exact) or self._traces.get(call.signature)
        if trace is not None and not (refusal and refusal[0] is trace.op):
            try:
                return trace.run(call)
            except _REFUSALS as error:
                refusal = trace.op, error
        # Other sizes may give another graph; and a true mismatch is raised on its own line.
        fresh = self._trace(call)
        if refusal and refusal[0] == fresh.op:
            raise refusal[1]
        self._keep(call.exact if trace or fresh.is_sized else call.signature, fresh, call)
        return fresh.run(call)

    def _trace(self, call: _Call) -> _Trace:
        arguments = [lazy(x) if _is_tensor(x) else x for x in call.arguments]
        parameters = [*lazies_in(arguments)]
        for parameter in parameters:
            parameter._node.array = None  # which would otherwise live as long as the trace
        before = watch.n_shape_reads
        returned = self._function(*arguments, **call.constants)
        is_sized = watch.n_shape_reads != before
        graph = GraphText(results := results_in(returned), parameters, is_sized=is_sized)
        op = bind_graph(
            self._connection, graph, graph.text(fuse=self._fuse), graph.attrs, self._precise
        )
        return _Trace(graph, op, is_sized, len(results) == 1 and not isinstance(returned, Lazy))

    def _keep(self, key: object, trace: _Trace, call: _Call) -> None:
        self._traces[key] = trace
        for old in [*self._traces][:-_MAX_TRACES]:
            self._traces.pop(old, None)
        is_plain = not (trace.graph.arrays or trace.wraps or call.constants) and len(
            call.tensors
        ) == len(call.arguments)
        # An op would take a Python number for a tensor of rank 0.
        self._only = trace.op if is_plain and all(call.shapes) and len(self._traces) == 1 else None

    def _exactly(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[_Trace, _Call]:
        """A trace that is known to suit these sizes."""
        call = _Call(arguments, keywords)
        trace = self._traces.get(call.exact)
        if trace is None:
            only, trace = self._only, self._trace(call)
            self._keep(call.exact, trace, call)
            self._only = only if only == trace.op else self._only
        return trace, call

    def op(self, /, *arguments: Any, **keywords: Any) -> Op:
        """The op for such arguments. It takes their tensors, and then any captured arrays."""
        return self._exactly(arguments, keywords)[0].op

    def submit(self, /, *arguments: Any, **keywords: Any) -> Future:
        """As Op.submit."""
        trace, call = self._exactly(arguments, keywords)
        return trace.op.submit(*call.tensors, *trace.graph.arrays, **call.options)

    def explain(self, /, *arguments: Any, **keywords: Any) -> Plan:
        """As Host.explain, for a call with these arguments."""
        trace, _ = self._exactly(arguments, keywords)
        return Plan(trace.graph, trace.op._plan())

    def profile(self, /, *arguments: Any, **keywords: Any) -> Plan:
        """As Host.profile, for a call with these arguments."""
        (graph, *_), call = self._exactly(arguments, keywords)
        op = bind_graph(
            self._connection, graph, graph.text(fuse=self._fuse, profile=True), {}, self._precise
        )
        return profile(op, graph, [*call.tensors, *graph.arrays], **call.options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fused, (self._connection, self._function, self._fuse, self._precise)

    def __repr__(self) -> str:
        return f"<ophost.graph.Fused {getattr(self._function, '__qualname__', self._function)}>"
