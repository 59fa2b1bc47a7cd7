"""A Python function of tensors, traced into graphs."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ophost._errors import BuildError, Error, InvalidArgument, StateLost
from ophost._evaluator import bind_graph, profile, results_in
from ophost._graph_state import claim, tracing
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
_CLAIMING = threading.Lock()
_REFUSALS = InvalidArgument, BuildError  # the second after a reload has changed an op's schema


def _is_tensor(value: object) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) or (
        hasattr(value, "__dlpack__") and not isinstance(value, type)
    )


def constant_key(value: Any) -> object:
    """As a key, where 1, 1.0 and True differ, and so do the two zeros."""
    if isinstance(value, (tuple, list)):
        return type(value), *map(constant_key, value)
    if _is_tensor(value) and not isinstance(value, np.generic):
        raise InvalidArgument(
            "a fused function takes each tensor as an argument of its own, by position"
        )
    # Any other object could change between calls, and the trace would not.
    if not isinstance(value, _CONSTANTS):
        raise InvalidArgument(
            f"a fused function takes tensors and constants, and got a {type(value).__name__}"
        )
    if isinstance(value, Op) and value._roles.stateful:  # an equal one has another state
        return id(value), value
    return type(value), repr(value) if is_number(value) or isinstance(value, np.generic) else value


def _own_node(value: Any) -> Any:
    """A gradient by one argument must not pass through another that was made from it."""
    if not isinstance(value, Lazy) and not _is_tensor(value):
        return value
    given = lazy(value)
    own = given.copy()
    own._scope, own._node.sample = False, given._node.sample  # as an argument in a trace has them
    return own


def _fits(op: Op) -> bool:
    """False once a reload has left its graph with a version that it was not traced for."""
    try:
        op._schema()
    except BuildError:
        return False
    return True


class _Call:
    """A call's arguments, sorted."""

    __slots__ = ("arguments", "constants", "options", "shapes", "signature", "tensors")

    def __init__(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
        self.arguments = arguments
        self.options = {name: keywords.pop(name) for name in _OPTIONS & keywords.keys()}
        self.constants = keywords
        self.tensors, self.shapes = [], []
        signature: list[object] = [(name, constant_key(value)) for name, value in keywords.items()]
        for value in arguments:
            if _is_tensor(value):
                self.tensors.append(value)
                self.shapes.append(shape := tuple(value.shape))
                signature.append((value.dtype, *[extent == 1 for extent in shape]))
            else:
                signature.append(constant_key(value))
        self.signature = tuple(signature)

    @property
    def exact(self) -> object:
        return self.signature, *self.shapes

    @property
    def any_size(self) -> object:
        """Without its extents of 1, or the width of its strings."""
        parts = self.signature[len(self.constants) :]
        return self.signature[: len(self.constants)], *(
            (getattr(x.dtype, "type", x.dtype), len(x.shape)) if _is_tensor(x) else part
            for x, part in zip(self.arguments, parts, strict=True)
        )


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
        names: list[str] = []
        with contextlib.suppress(ValueError):  # it has no signature
            names = [*inspect.signature(function).parameters]
        for name in _OPTIONS.intersection(names):
            raise InvalidArgument(f'"{name}" is an option of every call; rename that parameter')
        if names[:1] in (["self"], ["cls"]):
            raise InvalidArgument(
                "fuse cannot decorate a method, since a trace would not follow its object's "
                "attributes; pass them to a function, or fix them with host.fuse(self.method)"
            )
        functools.update_wrapper(self, function, updated=())
        self._connection, self._function, self._fuse, self._precise = (
            connection,
            function,
            fuse,
            precise,
        )
        self._keeper: tuple[object, _Trace] | None = None  # the trace that has the states
        self._forget()
        connection.fused.add(self)

    def _forget(self) -> None:
        self._traces: dict[object, _Trace] = {}
        self._only: Op | None = None

    def _forget_unless_fit(self, op: Op) -> bool:
        if is_stale := not _fits(op):
            self._forget()
        return is_stale

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        # While there is one trace, its op does the checking.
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
            for name in _OPTIONS & keywords.keys():
                raise InvalidArgument(f"{name} is for the whole graph; give it to evaluate")
            return self._function(*map(_own_node, arguments), **keywords)
        call = _Call(arguments, keywords)
        trace = self._traces.get(call.exact) or self._traces.get(call.signature)
        if trace is None and self._keeper:
            trace = self._traces.get(call.any_size)
        if trace is not None and not (refusal and refusal[0] == trace.op):
            try:
                return trace.run(call)
            except _REFUSALS as error:
                refusal = trace.op, error
        if refusal and isinstance(refusal[1], BuildError) and self._forget_unless_fit(refusal[0]):
            trace = refusal = None
        # Other sizes may give another graph; and a true mismatch is raised on its own line.
        fresh = self._trace(call)
        try:
            if refusal and refusal[0] == fresh.op:
                raise refusal[1]
            key = call.exact if trace or fresh.is_sized else call.signature
            return self._keep(key, fresh, call).run(call)
        except InvalidArgument:
            fresh.graph.check_out(call.options.get("out"))
            raise

    def _trace(self, call: _Call) -> _Trace:
        arguments = [lazy(x) if _is_tensor(x) else x for x in call.arguments]
        parameters = [*lazies_in(arguments)]
        for parameter in parameters:
            parameter._node.array = None
        before = watch.n_shape_reads
        with tracing() as effects:
            returned = self._function(*arguments, **call.constants)
        for parameter in parameters:
            parameter._node.sample = None  # which would otherwise live as long as the trace
        is_sized = watch.n_shape_reads != before
        results = results_in(returned)
        graph = GraphText(results, parameters, is_sized=is_sized, effects=effects)
        op = bind_graph(
            self._connection, graph, graph.text(fuse=self._fuse), graph.attrs, self._precise
        )
        return _Trace(graph, op, is_sized, len(results) == 1 and not isinstance(returned, Lazy))

    def _with_state(self, fresh: _Trace, call: _Call) -> _Trace:
        """One bound graph has the states, and every call that uses them must go to it."""
        with _CLAIMING:
            if self._keeper is None:
                claim(fresh.graph.stateful)
                self._keeper = call.any_size, fresh
        kind, trace = keeper = self._keeper
        if trace.op != fresh.op and not _fits(trace.op):
            self._move_states(keeper, fresh, call)
            return self._with_state(fresh, call)
        if (kind, trace.op) != (call.any_size, fresh.op):
            raise InvalidArgument(
                f'this call needs another graph than the one that has the state of op "'
                f"{trace.graph.stateful[0].name}\"; keep to the first call's dtypes, ranks, "
                "constants and extents of 1, and to its shapes if the function reads one"
            )
        return trace

    def _move_states(self, keeper: tuple[object, _Trace], fresh: _Trace, call: _Call) -> None:
        """From a graph that can no longer be built, and so cannot report their loss."""
        old = keeper[1]
        with _CLAIMING:
            if self._keeper is not keeper:
                return
            claim([op for op in fresh.graph.stateful if id(op) not in map(id, old.graph.stateful)])
            self._keeper = call.any_size, fresh
            self._forget()
        if old.op._has_run:
            raise StateLost(
                f'the state of op "{old.graph.stateful[0].name}" was lost in a reload that changed '
                "the function's graph; this call did not run, and the next starts afresh"
            )

    def _keep(self, key: object, trace: _Trace, call: _Call) -> _Trace:
        if trace.graph.stateful:
            key, trace = call.any_size, self._with_state(trace, call)
        self._traces[key] = trace
        for old in [*self._traces][:-_MAX_TRACES]:
            self._traces.pop(old, None)
        is_plain = not (trace.graph.arrays or trace.wraps or call.constants) and len(
            call.tensors
        ) == len(call.arguments)
        # An op would take a Python number for a tensor of rank 0.
        self._only = trace.op if is_plain and all(call.shapes) and len(self._traces) == 1 else None
        return trace

    def _exactly(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[_Trace, _Call]:
        """A trace that is known to suit these sizes, or else the one that has the states."""
        call = _Call(arguments, keywords)
        trace = self._traces.get(call.exact)
        if trace is None and self._keeper:
            trace = self._traces.get(call.any_size)
        if trace is None:
            only = self._only
            trace = self._keep(call.exact, self._trace(call), call)
            self._only = only if only == trace.op else self._only
        return trace, call

    def _fitting(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[_Trace, _Call]:
        trace, call = self._exactly(arguments, {**keywords})
        is_stale = self._forget_unless_fit(trace.op)
        return self._exactly(arguments, keywords) if is_stale else (trace, call)

    def op(self, /, *arguments: Any, **keywords: Any) -> Op:
        """The op for such arguments. It takes their tensors, and then any captured arrays."""
        return self._fitting(arguments, keywords)[0].op

    def submit(self, /, *arguments: Any, **keywords: Any) -> Future:
        """As Op.submit."""
        trace, call = self._exactly(arguments, keywords)
        try:
            future = trace.op.submit(*call.tensors, *trace.graph.arrays, **call.options)
        except InvalidArgument:
            self._trace(call).graph.check_out(call.options.get("out"))
            raise
        future._wraps, future._on_build_error = trace.wraps, self._forget_unless_fit
        return future

    def explain(self, /, *arguments: Any, **keywords: Any) -> Plan:
        """As Host.explain, for a call with these arguments."""
        trace, _ = self._fitting(arguments, keywords)
        return Plan(trace.graph, trace.op._plan())

    def profile(self, /, *arguments: Any, **keywords: Any) -> Plan:
        """As Host.profile, for a call with these arguments."""
        (graph, *_), call = self._fitting(arguments, keywords)
        op = bind_graph(
            self._connection, graph, graph.text(fuse=self._fuse, profile=True), {}, self._precise
        )
        return profile(op, graph, [*call.tensors, *graph.arrays], **call.options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fused, (self._connection, self._function, self._fuse, self._precise)

    def __repr__(self) -> str:
        return f"<ophost.graph.Fused {getattr(self._function, '__qualname__', self._function)}>"
