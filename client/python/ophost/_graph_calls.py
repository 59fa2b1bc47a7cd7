"""Makes a node of an op of the catalogue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ophost._errors import InvalidArgument
from ophost._lazy import Lazy, Node, graph_dtype, lazy
from ophost._op import Op, frozen
from ophost._roles import SKIP


def _input(value: Any, is_list: bool) -> Lazy | list[Lazy] | None:
    if value is None:
        return None
    return [*map(lazy, value)] if is_list and isinstance(value, (list, tuple)) else lazy(value)


def _spec(value: Lazy | list[Lazy] | None) -> Any:
    if isinstance(value, list):
        return [*map(_spec, value)]
    return None if value is None else (value.dtype.name, value._shape)


def _check_options(op: Op, keywords: dict[str, Any]) -> None:
    if op._graph:
        raise InvalidArgument("a graph cannot call a graph; call the function that was fused")
    out = keywords.get("out")
    if any(
        item is not None and item is not SKIP for item in (out if isinstance(out, tuple) else [out])
    ):
        raise InvalidArgument(f'op "{op.name}": a node of a graph takes no array as out')
    for option in {"device", "timeout"} & keywords.keys():
        raise InvalidArgument(
            f'op "{op.name}": {option} is for the whole graph; give it to evaluate'
        )
    if op._roles.stateful:
        raise InvalidArgument(f'op "{op.name}" cannot be in a graph, since it is stateful')


def _add_result(op: Op, node: Node, spec: Any) -> Lazy:
    decides = any("<=" in output["type"] for output in node.fields["schema"]["outputs"])
    if spec is ... or None in spec or (None in spec.shape and not decides):
        raise InvalidArgument(
            f"op \"{op.name}\" cannot be in a graph, since its outputs' sizes rest on its inputs' "
            "values, or are left to out_shape and out_dtype"
        )
    return node.add_value(graph_dtype(spec.dtype), spec.shape)


def call(op: Op, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    _check_options(op, keywords)
    inputs = [_input(x, bool(op._roles.lists >> i & 1)) for i, x in enumerate(arguments)]
    specs = op.infer(*map(_spec, inputs), **keywords)
    attrs = {
        **op.attrs,
        **{k: frozen(v) for k, v in keywords.items() if k not in ("out", "out_shape", "out_dtype")},
    }
    node = Node(op.name, inputs, attrs=attrs, schema=op.schema, is_sized="out_shape" in keywords)
    node.callee = op
    results: list[Any] = []
    for spec in specs:
        if isinstance(spec, list):
            results.append([_add_result(op, node, item) for item in spec])
            node.outputs.append([item._index for item in results[-1]])
        else:
            results.append(None if spec is None else _add_result(op, node, spec))
            node.outputs.append(None if spec is None else results[-1]._index)
    return results[0] if len(results) == 1 else tuple(results)
