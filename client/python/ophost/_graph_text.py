"""Writes lazy tensors as a graph's text. With no sizes and few numbers, one build serves many."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ophost._errors import InvalidArgument, LimitExceeded
from ophost._lazy import Lazy, Node, Shape, in_order, lazies_in
from ophost._op import Choices, Op
from ophost._specs import input_spec

_MAX_ATTRS = 32
_MAX_NODES = 16384
_MAX_TENSORS = 64


def _open(shape: Shape) -> list[int | None]:
    """An extent of 1 may be broadcast, so the compiler must know it."""
    return [1 if extent == 1 else None for extent in shape]


class GraphText:
    """`parameters` are the first inputs, used or not, and `arrays` are the others.

    `effects` are the calls of stateful ops, which are written in that order, used or not.
    """

    def __init__(
        self,
        results: Sequence[Lazy],
        parameters: Sequence[Lazy] = (),
        *,
        is_sized: bool = False,
        effects: Sequence[Node] = (),
    ) -> None:
        self.stateful: list[Op] = []
        self._effects = {*effects}
        self._kinds = [(result.dtype.name, result._shape) for result in results]
        self.arrays: list[Any] = []
        self.attrs: dict[str, float] = {}
        self.choices = Choices()
        self.labels: dict[str, str] = {}
        self.lineages: set[bytes] = set()
        self._names: dict[tuple[Node, int], str] = {}
        self._attr_names: dict[str, str] = {}
        self._inputs: list[dict[str, Any]] = []
        self._nodes: list[dict[str, Any]] = []

        for parameter in parameters:
            self._add_input(parameter._node, is_sized)
        by_array: dict[object, str] = {}
        order = in_order([*(Lazy(node, 0) for node in effects), *results])
        self._wanted = {
            v._key for node in order if node.op == "grad" for v in node.fields.get("by", ())
        }
        for node in order:
            if node.op != "input" or node.callee:
                self._add_node(node)
            elif (node, 0) in self._names:
                continue
            elif (key := (id(node.array), node.types[0][0].name)) in by_array and (
                node,
                0,
            ) not in self._wanted:
                self._names[node, 0] = by_array[key]
            else:
                self.arrays.append(self._array_of(node))
                self._add_input(node, False)
                if (node, 0) not in self._wanted:  # else a gradient must tell the two apart
                    by_array[key] = self._names[node, 0]
        self._outputs = self._written(results)
        self._check_limits()

    @staticmethod
    def _array_of(node: Node) -> Any:
        if node.array is None:
            raise InvalidArgument(
                "a lazy tensor that stood for a fused function's argument is used outside that call"
            )
        return node.array

    def _check_limits(self) -> None:
        if len(self._nodes) > _MAX_NODES:
            raise LimitExceeded(
                f"the graph has {len(self._nodes)} nodes; the limit is {_MAX_NODES}"
            )
        if len(self._inputs) + len(self._outputs) > _MAX_TENSORS:
            raise LimitExceeded(
                f"the graph has {len(self._inputs)} inputs and {len(self._outputs)} outputs; "
                f"the limit is {_MAX_TENSORS} together"
            )

    def _add_input(self, node: Node, is_sized: bool) -> None:
        dtype, shape = node.types[0]
        name = self._names[node, 0] = f"x{len(self._inputs)}"
        self._inputs.append(
            {"name": name, "dtype": dtype.name, "shape": shape if is_sized else _open(shape)}
        )
        self.labels[name] = f"{name}: {dtype}{[*shape]}"

    def _written(self, value: Any) -> Any:
        if isinstance(value, Lazy):
            return self._names[value._key]
        if isinstance(value, (list, tuple)):
            return [*map(self._written, value)]
        if isinstance(value, dict):
            return {key: self._written(item) for key, item in value.items()}
        if isinstance(value, np.generic):
            value = value.item()
        return repr(value) if isinstance(value, float) and not math.isfinite(value) else value

    def _operand(self, value: Any) -> Any:
        """A float becomes an attribute, or each new value would be a new build."""
        if not isinstance(value, float):
            return self._written(value)
        if repr(value) not in self._attr_names and len(self.attrs) < _MAX_ATTRS:
            self._attr_names[repr(value)] = name = f"c{len(self.attrs)}"
            self.attrs[name] = value
        return self._attr_names.get(repr(value)) or self._written(value)

    def _add_node(self, node: Node) -> None:
        names = [f"v{len(self._names) + i}" for i in range(len(node.types))]
        outputs = [
            [names[i] for i in o] if isinstance(o, list) else o if o is None else names[o]
            for o in node.outputs
        ]
        if node.callee is not None:
            self._nodes.append({**self._call_fields(node), "outputs": outputs})
        else:
            inputs = (
                self._written(node.inputs)
                if node.op == "power"
                else [*map(self._operand, node.inputs)]
            )
            self._nodes.append(
                {"op": node.op, "inputs": inputs, **self._written(node.fields), "outputs": outputs}
            )
        self._names.update(((node, i), name) for i, name in enumerate(names))
        for name, (_, shape) in zip(names, node.types, strict=True):
            if (
                node.op in ("split", "concat")
                and not node.callee
                and shape[node.fields["axis"]] == 1
            ):
                self._nodes.append({"op": "expect", "inputs": [name], "shape": _open(shape)})
        shown = str(self._written(node.inputs))[1:-1].replace("'", "")
        place = f"{os.path.basename(node.place[0])}:{node.place[1]}"
        label = f"{', '.join(names)} = " * bool(names) + f"{node.op}({shown}) at {place}"
        self.labels.update(dict.fromkeys(names or [f"node{len(self._nodes)}"], label))

    def _call_fields(self, node: Node) -> dict[str, Any]:
        assert node.callee is not None
        schema, choices = node.fields["schema"], node.callee._choices
        self.lineages.add(node.callee._connection.lineage)
        self.choices = Choices(
            self.choices.precise or choices.precise,
            self.choices.deterministic or choices.deterministic,
        )
        tensors = sorted(lazies_in(node.inputs), key=lambda tensor: -tensor.ndim)
        for tensor in tensors if schema.get("specialize") else ():
            self._nodes.append(
                {"op": "expect", "inputs": self._written([tensor]), "shape": tensor._shape}
            )
        # A kernel's input fuses only where its extents are known to be those of the loops.
        alike = tensors[:1] + [
            t
            for t in tensors[1:]
            if t.ndim and None not in t._shape and t._shape == tensors[0]._shape[-t.ndim :]
        ]
        if schema.get("kernel") and len(alike) > 1:
            self._nodes.append({"op": "expect", "inputs": self._written(alike)})
        fields = {
            "call": node.op,
            "inputs": self._written(node.inputs),
            "attrs": self._written(node.fields["attrs"]),
        }
        fields["types"] = [
            {"dtype": dtype.name, "shape": shape if node.fields["is_sized"] else _open(shape)}
            for dtype, shape in node.types
        ]
        if schema.get("stateful"):
            fields["state"] = self._state_of(node, node.callee)
        if node.fields.get("defaults"):
            fields["defaults"] = self._written(node.fields["defaults"])
        if "gradient" in node.fields:
            fields["gradient"] = node.fields["gradient"]
        if choices.formats:
            fields["formats"] = dict(pair.split("=") for pair in choices.formats.split(","))
        return fields

    def _state_of(self, node: Node, op: Op) -> str:
        """Equal ops have a state each, and the calls of one bound op share its state."""
        if node not in self._effects:
            raise InvalidArgument(
                f'a result of the stateful op "{op.name}" is used outside the trace that made it'
            )
        if not any(op is known for known in self.stateful):
            self.stateful.append(op)
        return f"s{[*map(id, self.stateful)].index(id(op))}"

    def check_out(self, out: Any) -> None:
        """After a refusal. The graph's op would speak of names that the caller has never seen."""
        given = [*out] if isinstance(out, (list, tuple)) else [out]
        if out is not None and len(given) != len(self._kinds):
            raise InvalidArgument(
                f"out has {len(given)} arrays, expected one for each of {len(self._kinds)} results"
            ) from None
        for index, (array, (dtype, shape)) in enumerate(zip(given, self._kinds, strict=False)):
            if array is None:
                continue
            subject = f"out[{index}]" if isinstance(out, (list, tuple)) else "out"
            if isinstance(array, Lazy) or not hasattr(array, "shape"):
                got = f"of type {type(array).__name__}"
            else:
                its_dtype, its_shape = input_spec(array, False, None)[:2]
                got = f"{its_dtype}{[*its_shape]}"
                if (its_dtype, len(its_shape)) == (dtype, len(shape)) and all(
                    extent in (None, its) for extent, its in zip(shape, its_shape, strict=True)
                ):
                    continue
            raise InvalidArgument(
                f"{subject} is {got}, expected an array of {dtype}{[*shape]}"
            ) from None

    def name_of(self, value: Lazy) -> str | None:
        return self._names.get(value._key)

    def text(self, *, fuse: bool, profile: bool = False) -> str:
        attrs = [{"name": name, "default": 0.0} for name in self.attrs]
        graph = {
            "inputs": self._inputs,
            "attrs": attrs,
            "nodes": self._nodes,
            "outputs": self._outputs,
        }
        return json.dumps({**graph, "fuse": bool(fuse), "profile": profile}, separators=(",", ":"))
