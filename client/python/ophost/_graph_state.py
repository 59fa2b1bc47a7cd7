"""Keeps each stateful op's state in one place: the bound op, or else one fused function's graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ophost import _native
from ophost._errors import InvalidArgument
from ophost._lazy import Node, watch

if TYPE_CHECKING:
    from ophost._op import Op


@contextlib.contextmanager
def tracing() -> Iterator[list[Node]]:
    """Gives the calls of stateful ops that this thread makes meanwhile, in order."""
    calls: list[Node] = []
    outer, watch.trace = watch.trace, calls
    _native.count_traces(1)
    try:
        yield calls
    finally:
        _native.count_traces(-1)
        watch.trace = outer


def _refusal(op: Op, cause: str) -> InvalidArgument:
    return InvalidArgument(
        f'op "{op.name}" is stateful, and {cause}; for another state, bind it again with host.op'
    )


def joins_trace(op: Op, is_submitted: bool) -> bool:
    """Whether its call is a node whatever its inputs. Else it would run once, as it is traced."""
    if watch.trace is not None and op._roles.stateful:
        if is_submitted or op._graph:
            raise InvalidArgument(
                f'op "{op.name}" is stateful, and would run only once, as this function is traced; '
                "call the stateful op itself, without submit"
            )
        return True
    if op._is_claimed:
        raise _refusal(op, "its state belongs to a fused function")
    return False


def claim(ops: Sequence[Op]) -> None:
    """Their states are a graph's from now on."""
    for op in ops:
        if op._is_claimed:
            raise _refusal(op, "its state belongs to another fused function")
        if op._has_run:
            raise _refusal(op, "has been called on its own, from where no graph can go on")
    for op in ops:
        op._claim()
