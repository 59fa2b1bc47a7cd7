"""Runs graphs of lazy tensors, each as one op."""

from __future__ import annotations

import os
import re
import reprlib
from typing import TYPE_CHECKING, Any

import numpy as np

from ophost._errors import BuildError, InvalidArgument, prefixed
from ophost._graph_text import GraphText
from ophost._lazy import Lazy
from ophost._op import Op, bind
from ophost._plan import Plan
from ophost._tensor import download

if TYPE_CHECKING:
    from ophost._connection import Connection

_MAX_BOUND = 32
_PROFILE_RUNS = 5


def results_in(value: Any) -> list[Lazy]:
    results = [*value] if isinstance(value, (list, tuple)) else [value]
    if not results or not all(isinstance(result, Lazy) for result in results):
        raise InvalidArgument(
            f"got {reprlib.repr(value)}, expected a lazy tensor or a list of them"
        )
    return results


def bind_graph(
    connection: Connection, graph: GraphText, text: str, attrs: dict[str, Any], precise: bool
) -> Op:
    if graph.lineages - {connection.lineage}:
        raise InvalidArgument("the graph calls an op of another host")
    choices = graph.choices._replace(precise=graph.choices.precise or bool(precise))
    try:
        return bind(connection, (text,), attrs, choices)
    except BuildError as error:
        # Some faults, such as a kernel with no gradient, show only now, far from their lines.
        found = re.search(r"of the graph, (?:the gradient of )*(v\d+)", str(error))
        if found and found[1] in graph.labels:
            prefixed(f"{graph.labels[found[1]].rpartition(') at ')[2]}: ", error)
        raise


def profile(op: Op, graph: GraphText, inputs: list[Any], **options: Any) -> Plan:
    """The first run builds and warms."""
    runs = [op(*inputs, **graph.attrs, **options)[-1] for _ in range(1 + _PROFILE_RUNS)]
    seconds = np.median([download(op._connection, run) for run in runs[1:]], axis=0)
    return Plan(graph, op._plan(), seconds.tolist())


class Evaluator:
    """Keeps the graphs that were last used bound."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._bound: dict[object, Op] = {}

    def _op(self, graph: GraphText, text: str, precise: bool) -> Op:
        key = text, graph.choices, bool(precise), *graph.lineages
        op = self._bound.pop(key, None) or bind_graph(self._connection, graph, text, {}, precise)
        self._bound[key] = op
        for old in [*self._bound][:-_MAX_BOUND]:
            self._bound.pop(old, None)
        return op

    def evaluate(self, results: Any, fuse: bool, precise: bool, **options: Any) -> Any:
        graph = GraphText(wanted := results_in(results))
        out = given = options.pop("out")
        if isinstance(out, (list, tuple)):
            out = out[0] if len(out) == len(wanted) == 1 else tuple(out)
        op = self._op(graph, graph.text(fuse=fuse), precise)
        try:
            values = op(*graph.arrays, **graph.attrs, out=out, **options)
        except InvalidArgument:
            graph.check_out(given)
            raise
        return values if isinstance(results, Lazy) else [values] if len(wanted) == 1 else [*values]

    def explain(self, results: Any, fuse: bool, graphviz: Any) -> Plan:
        graph = GraphText(results_in(results))
        plan = Plan(graph, self._op(graph, graph.text(fuse=fuse), False)._plan())
        if graphviz is not None:
            with open(os.fspath(graphviz), "w", encoding="utf-8") as file:
                file.write(plan.graphviz())
        return plan

    def profile(self, results: Any, fuse: bool, precise: bool, **options: Any) -> Plan:
        graph = GraphText(results_in(results))
        return profile(
            self._op(graph, graph.text(fuse=fuse, profile=True), precise),
            graph,
            graph.arrays,
            **options,
        )
