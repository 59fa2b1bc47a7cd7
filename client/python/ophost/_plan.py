"""What Host.explain and Host.profile give."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from ophost._errors import NotFound
from ophost._graph_text import GraphText
from ophost._lazy import Lazy

_KINDS = {"loop": "one loop", "kernel": "a kernel's own loops", "call": "a call"}


class Step(NamedTuple):
    """Nodes that run as one."""

    kind: str
    """ "loop", "kernel" for one that cannot fuse, or "call" for any other op."""
    nodes: list[str]
    """Their names. "d_v3" is the gradient through "v3"."""
    seconds: float | None


class Plan:
    """A graph's steps in order, and for each node that is stored between them, why."""

    steps: list[Step]
    stored: dict[str, str]

    def __init__(self, graph: GraphText, text: str, seconds: Sequence[float] | None = None) -> None:
        plan = json.loads(text)
        self._graph, self._sources = graph, plan["sources"]
        self.steps = [
            Step(step["kind"], step["nodes"], seconds[i] if seconds else None)
            for i, step in enumerate(plan["steps"])
        ]
        self.stored = {item["node"]: re.sub("[{}]", "", item["reason"]) for item in plan["stored"]}

    def label(self, name: str) -> str:
        """What the node of that name computes, and where it was made."""
        if name.startswith("d_"):
            return f"{name} = the gradient through {self.label(name[2:])}"
        return self._graph.labels[name]

    def seconds(self, tensor: Lazy) -> float:
        """Of a profile: the time of the steps that compute it, which fused nodes share."""
        name = self._graph.name_of(Lazy(tensor._node, 0))
        if name is None or self.steps[0].seconds is None:
            raise NotFound("that tensor is not in a profile")
        return sum(step.seconds or 0 for step in self.steps if name in step.nodes)

    def _heading(self, number: int) -> str:
        step = self.steps[number]
        time = "" if step.seconds is None else f", {step.seconds * 1e6:,.1f} µs"
        return f"Step {number + 1}: {_KINDS[step.kind]}{time}"

    def __str__(self) -> str:
        lines = []
        for number, step in enumerate(self.steps):
            lines += [self._heading(number), *(f"  {self.label(name)}" for name in step.nodes)]
        lines += ["Stored between steps:"] if self.stored else []
        return "\n".join([*lines, *(f"  {name}: {reason}" for name, reason in self.stored.items())])

    __repr__ = __str__

    def graphviz(self) -> str:
        """In the DOT language, with a box round each step and a bold edge from what is stored."""

        def quoted(text: str) -> str:
            return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'

        lines = ["digraph {", "  node [shape=box];"]
        for number, step in enumerate(self.steps):
            lines += [
                f"  subgraph cluster_{number} {{",
                f"    label={quoted(self._heading(number))};",
            ]
            lines += [*(f"    {quoted(name)};" for name in step.nodes), "  }"]
        for name, sources in self._sources.items():
            lines.append(f"  {quoted(name)} [label={quoted(self.label(name))}];")
            for source in dict.fromkeys(sources):
                look = (
                    f" [style=bold, tooltip={quoted(self.stored[source])}]"
                    if source in self.stored
                    else ""
                )
                lines.append(f"  {quoted(source)} -> {quoted(name)}{look};")
        return "\n".join([*lines, "}\n"])
