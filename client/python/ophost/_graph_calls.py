"""Makes a node of an op of the catalogue."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ophost._errors import InvalidArgument
from ophost._lazy import Lazy, Node, graph_dtype, lazies_in, lazy_input, watch
from ophost._op import Op, frozen
from ophost._roles import SKIP
from ophost._specs import Spec

Input = Lazy | list[Lazy] | None


def _input(op: Op, index: int, value: Any) -> Input:
    if value is None:
        return None
    takes_strings = bool(op._roles.strings >> index & 1)
    if op._roles.lists >> index & 1 and isinstance(value, (list, tuple)):
        return [lazy_input(item, takes_strings) for item in value]
    return lazy_input(value, takes_strings)


def _spec(value: Input, has_values: bool = False) -> Any:
    if isinstance(value, list):
        return [_spec(item, has_values) for item in value]
    if value is not None and has_values and value._node.sample is not None:
        return value._node.sample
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


def _infer(op: Op, inputs: Sequence[Input], keywords: dict[str, Any]) -> list[Any]:
    """Of values that are at hand only a rank is taken, since the graph must serve others too."""
    specs = op.infer(*map(_spec, inputs), **keywords)
    if not op._roles.values or all(spec.shape is not None for spec in _flat(specs)):
        return specs
    samples = [_spec(x, bool(op._roles.values >> i & 1)) for i, x in enumerate(inputs)]

    def ranked(spec: Any, sampled: Any) -> Any:
        if isinstance(spec, list):
            return [*map(ranked, spec, sampled)]
        if not isinstance(spec, Spec) or spec.shape is not None or sampled.shape is None:
            return spec
        return Spec(spec.dtype, [None] * len(sampled.shape))

    return [*map(ranked, specs, op.infer(*samples, **keywords))]


def _flat(specs: Sequence[Any]) -> list[Spec]:
    items = (item for spec in specs for item in (spec if isinstance(spec, list) else [spec]))
    return [item for item in items if isinstance(item, Spec)]


def _may_learn_extents(node: Node) -> bool:
    schema = node.fields["schema"]
    return (
        bool(schema.get("infer"))
        or any("<=" in output["type"] for output in schema["outputs"])
        or any(None in x._shape or x.dtype.name == "bytes" for x in lazies_in(node.inputs))
    )


def _add_result(node: Node, spec: Any) -> Lazy:
    if spec is ...:
        raise InvalidArgument(
            f'op "{node.op}": the length of a list of outputs rests on a size that an op decides, '
            "and a graph must know it"
        )
    if spec.shape is None and node.fields["schema"].get("infer"):
        raise InvalidArgument(
            f'op "{node.op}": an output\'s rank is known only when it runs, and a graph must know '
            "it; give the like of out_shape=(None, None)"
        )
    if None in spec or (None in spec.shape and not _may_learn_extents(node)):
        raise InvalidArgument(f'op "{node.op}" leaves an output to out_shape and out_dtype')
    return node.add_value(graph_dtype(spec.dtype), spec.shape)


def _add_output(node: Node, spec: Any) -> Input:
    if isinstance(spec, list):
        items = [_add_result(node, item) for item in spec]
        node.outputs.append([item._index for item in items])
        return items
    result = None if spec is None else _add_result(node, spec)
    node.outputs.append(None if result is None else result._index)
    return result


def _changed(op: Op, schema: dict[str, Any], inputs: Sequence[Input]) -> list[Input]:
    """The inputs that it changes and does not return."""
    returned = {output.get("inplace") for output in schema["outputs"]}
    changed: list[Input] = []
    for declared, given in itertools.zip_longest(schema["inputs"], inputs):
        if not declared.get("mutable") or declared["name"] in returned:
            continue
        if any(tensor._scope is not watch.trace for tensor in lazies_in(given)):
            raise InvalidArgument(
                f'op "{op.name}" changes its input "{declared["name"]}", and a graph changes '
                "nothing that came from outside it; give it x.copy(), and make that a result"
            )
        changed.append(given)
    tensors = [*lazies_in(changed)]
    if len({*map(id, tensors)}) < len(tensors):
        raise InvalidArgument(f'op "{op.name}" got one tensor for two inputs that it changes')
    return changed


def call(op: Op, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    _check_options(op, keywords)
    inputs = [_input(op, i, x) for i, x in enumerate(arguments)]
    specs, schema = _infer(op, inputs, keywords), op.schema
    if schema.get("stateful") and watch.trace is None:
        raise InvalidArgument(
            f'op "{op.name}" is stateful, and host.evaluate keeps no state; call it in a function '
            "that is given to host.fuse"
        )
    changed = _changed(op, schema, inputs)
    attrs = {
        **op.attrs,
        **{k: frozen(v) for k, v in keywords.items() if k not in ("out", "out_shape", "out_dtype")},
    }
    node = Node(op.name, inputs, attrs=attrs, schema=schema, is_sized="out_shape" in keywords)
    node.callee = op
    results = [_add_output(node, spec) for spec in specs]
    for given in changed:
        after = [node.add_value(tensor.dtype, tensor._shape) for tensor in lazies_in(given)]
        indices = [tensor._index for tensor in after]
        node.outputs.append(indices if isinstance(given, list) else next(iter(indices), None))
        for tensor, index in zip(lazies_in(given), indices, strict=True):
            tensor._node, tensor._index = node, index
    if schema.get("stateful") and watch.trace is not None:
        watch.trace.append(node)
    return results[0] if len(results) == 1 else tuple(results) or None
