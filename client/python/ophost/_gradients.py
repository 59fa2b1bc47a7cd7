"""Asks for gradients. The compiler works them out; only registered ones are traced here."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ophost._errors import InvalidArgument
from ophost._lazy import Lazy, Node, in_order, is_number, lazies_in, lazy
from ophost._op import Op, bind


class GradientMismatch(InvalidArgument, TypeError):
    """A registered gradient did not give one tensor of each input's shape and dtype."""


def register_gradient(op: Op, gradient: Op | Callable[..., Any], *, replace: bool = False) -> None:
    """Gives an op a gradient, on its connection: another op, or a function of lazy tensors.

    That takes the op's inputs, then an upstream gradient for each output, and the op's attributes
    by keyword. It returns a tensor like each input, or None for zeros.
    """
    if not isinstance(op, Op) or not callable(gradient):
        raise InvalidArgument("register_gradient takes an op, and then an op or a function")
    gradients = op._connection.gradients
    if op.name in gradients and not replace:
        raise InvalidArgument(f'op "{op.name}" has a gradient already; pass replace=True')
    # A connection that held its own op would never be freed.
    is_op = isinstance(gradient, Op)
    for fused in [*op._connection.fused] if op.name in gradients else ():
        fused._forget()
    gradients[op.name] = gradient.__reduce__()[1][1:] if is_op else gradient


def _describe(value: Any) -> str:
    return f"{value.dtype}{[*value._shape]}" if isinstance(value, Lazy) else type(value).__name__


def _checked(node: Node, returned: Any) -> list[Lazy | None]:
    """One for each tensor that the node has, with its lists laid out in a row."""
    results = [*returned] if isinstance(returned, tuple) else [returned]
    if isinstance(returned, list) and not (
        len(node.inputs) == 1 and isinstance(node.inputs[0], list)
    ):
        results = returned
    n_declared = len(node.fields["schema"]["inputs"])
    if not len(node.inputs) <= len(results) <= n_declared:
        raise GradientMismatch(
            f'the gradient of op "{node.op}" gave {len(results)} results, '
            f"expected {len(node.inputs)}"
        )
    flat: list[Lazy | None] = []
    for declared, given, result in zip(
        node.fields["schema"]["inputs"], node.inputs, results, strict=False
    ):
        tensors = [*lazies_in(given)]
        parts = (
            result
            if isinstance(result, (list, tuple))
            else [result] * (len(tensors) if result is None else 1)
        )
        wanted = [*map(_describe, tensors)]
        got = [
            want if part is None else _describe(part)
            for part, want in zip(parts, wanted, strict=False)
        ]
        if tensors and (got != wanted or len(parts) != len(wanted)):
            raise GradientMismatch(
                f'the gradient of op "{node.op}" gave {", ".join(map(_describe, parts))} for input '
                f'"{declared["name"]}", expected {", ".join(wanted)}'
            )
        flat += parts[: len(tensors)]
    return flat


def _rule(node: Node, op: Op) -> dict[str, Any] | None:
    schema, gradient = node.fields["schema"], op._connection.gradients.get(op.name)
    if gradient is None and not schema.get("kernel"):
        raise InvalidArgument(
            f'op "{op.name}" has no gradient; give it one with graph.register_gradient'
        )
    if gradient is None:
        return None
    if isinstance(gradient, tuple):
        gradient = bind(op._connection, *gradient)
    upstream = [
        Node("upstream", [Lazy(node, i)]).add_output(*kind) for i, kind in enumerate(node.types)
    ]
    shaped = [
        [upstream[i] for i in o] if isinstance(o, list) else None if o is None else upstream[o]
        for o in node.outputs
    ]
    absent = [None] * (len(schema["inputs"]) - len(node.inputs))
    attrs = {attr["name"]: attr["default"] for attr in schema["attrs"] if "default" in attr}
    node.fields["defaults"] = {k: v for k, v in attrs.items() if k not in node.fields["attrs"]}
    returned = gradient(*node.inputs, *absent, *shaped, **attrs | node.fields["attrs"])
    return {"for": Lazy(node, 0), "upstream": upstream, "gradients": _checked(node, returned)}


def _nodes_between(outputs: Sequence[Lazy], inputs: Sequence[Lazy]) -> list[Node]:
    """Those that a gradient may pass through."""
    order = in_order(outputs)
    depends = {value._key for value in inputs}
    for node in order:
        if any(source._key in depends for source in node.sources()):
            depends.update(
                (node, i) for i, (dtype, _) in enumerate(node.types) if dtype.kind == "f"
            )
    reached = {value._node for value in outputs if value._key in depends}
    between = []
    for node in reversed(order):
        sources = [s._node for s in node.sources() if s._key in depends] if node in reached else []
        reached.update(sources)
        between += [node] if sources else []
    return between


def _listed(values: Any) -> list[Any]:
    return [*values] if isinstance(values, (list, tuple)) else [values]


def grad(
    outputs: Lazy | Sequence[Lazy], inputs: Lazy | Sequence[Lazy], upstream: Any = None
) -> Any:
    """The gradient with respect to each input, given one for each output, which by default is ones.

    A list of inputs gives a list. An input that no output depends on gets zeros.
    """
    of, by = _listed(outputs), _listed(inputs)
    for value in (*of, *by) if of and by else [[]]:
        if not isinstance(value, Lazy) or value.dtype.kind != "f":
            raise InvalidArgument(f"grad takes lazy tensors of floats, and got {_describe(value)}")
    node = Node("grad", of, by=by)
    if upstream is not None:
        dtypes = itertools.cycle(value.dtype for value in of)
        pairs = zip(_listed(upstream), dtypes, strict=False)
        given = node.fields["upstream"] = [lazy(t.type(u) if is_number(u) else u) for u, t in pairs]
        if [*map(_describe, given)] != [*map(_describe, of)]:
            raise InvalidArgument(
                f"grad: upstream is {', '.join(map(_describe, given))}, "
                f"expected {', '.join(map(_describe, of))}"
            )
    rules = (_rule(call, call.callee) for call in _nodes_between(of, by) if call.callee is not None)
    node.fields["rules"] = [rule for rule in rules if rule]
    gradients = [node.add_output(value.dtype, value._shape) for value in by]
    return gradients[0] if isinstance(inputs, Lazy) else gradients
