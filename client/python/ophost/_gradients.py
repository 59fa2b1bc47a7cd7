"""Asks for gradients. The compiler works them out; only registered ones are traced here."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ophost._errors import InvalidArgument, NotFound, prefixed
from ophost._lazy import Lazy, Node, fixed, in_order, is_number, lazy
from ophost._op import Op, bind
from ophost._roles import SKIP

EXACT = "bool", "int", "uint", "bytes"  # dtypes that have no gradient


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
    for fused in [*op._connection.fused]:
        fused._forget()
    gradients[op.name] = gradient.__reduce__()[1][1:] if is_op else gradient


def _describe(value: Any) -> str:
    return f"{value.dtype}{[*value._shape]}" if isinstance(value, Lazy) else type(value).__name__


def _may_be_alike(a: Any, b: Any) -> bool:
    """For lazy tensors. An extent that an op decides is checked when the graph runs."""
    return (
        isinstance(a, Lazy)
        and isinstance(b, Lazy)
        and (a.dtype.name, a.ndim) == (b.dtype.name, b.ndim)
        and all(None in pair or pair[0] == pair[1] for pair in zip(a._shape, b._shape, strict=True))
    )


def gradient_of(op: Op, schema: dict[str, Any]) -> Callable[..., Any] | None:
    """What is registered, else the op that the manifest names. None for a kernel with neither."""
    gradient = op._connection.gradients.get(op.name)
    if gradient is None and "gradient" in schema:
        gradient = schema["gradient"], {}, op._choices._replace(formats=None)
    if gradient is None and not schema.get("kernel"):
        raise InvalidArgument(
            f'op "{op.name}" has no gradient; name one as "gradient" in its manifest, or use '
            "graph.register_gradient"
        )
    try:
        return bind(op._connection, *gradient) if isinstance(gradient, tuple) else gradient
    except NotFound as error:
        raise prefixed(f'the gradient of op "{op.name}": ', error) from None


def defaults_of(schema: dict[str, Any]) -> dict[str, Any]:
    return {attr["name"]: attr["default"] for attr in schema["attrs"] if "default" in attr}


def call_gradient(
    gradient: Callable[..., Any],
    schema: dict[str, Any],
    inputs: Sequence[Any],
    upstream: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    inputs = [*inputs, *[None] * (len(schema["inputs"]) - len(inputs))]
    if isinstance(gradient, Op) and any(x is None for x in inputs):
        # An absent input's gradient may have no shape.
        pairs = zip(gradient.schema["outputs"], inputs, strict=False)
        out = tuple(SKIP if x is None and y.get("optional") else None for y, x in pairs)
        keywords = keywords | {"out": out} if SKIP in out else keywords
    return gradient(*inputs, *upstream, **keywords)


def _items(value: Any) -> list[Any]:
    return [] if value is None else _listed(value)


def checked(
    schema: dict[str, Any], inputs: Sequence[Any], returned: Any, describe: Callable[[Any], str]
) -> list[Any]:
    """A gradient or None for each tensor of the inputs, with their lists laid out in a row."""
    subject = f'the gradient of op "{schema["name"]}"'
    results = [*returned] if isinstance(returned, tuple) else [returned]
    if isinstance(returned, list) and not (len(inputs) == 1 and isinstance(inputs[0], list)):
        results = returned
    left_off = (describe(x) for given in inputs[len(results) :] for x in _items(given))
    if len(results) > len(schema["inputs"]) or not all(x.startswith(EXACT) for x in left_off):
        raise GradientMismatch(f"{subject} gave {len(results)} results, expected {len(inputs)}")
    flat: list[Any] = []
    for declared, given, result in zip(
        schema["inputs"], inputs, itertools.chain(results, itertools.repeat(None)), strict=False
    ):
        wanted = [*map(describe, _items(given))]
        parts = [None] * len(wanted) if result is None else _listed(result)
        fits = all(
            part is None or describe(part) == want or _may_be_alike(part, x)
            for part, want, x in zip(parts, wanted, _items(given), strict=False)
        )
        if wanted and (not fits or len(parts) != len(wanted)):
            raise GradientMismatch(
                f"{subject} gave {', '.join(map(describe, parts))} for input "
                f'"{declared["name"]}", expected {", ".join(wanted)}'
            )
        flat += parts[: len(wanted)]
    return flat


def _rule(node: Node, op: Op) -> dict[str, Any] | None:
    schema = node.fields["schema"]
    if op.name not in op._connection.gradients:
        node.fields["gradient"] = schema.get("gradient", "")
    gradient = gradient_of(op, schema)
    if gradient is None:
        return None
    upstream = [
        Node("upstream", [Lazy(node, i)]).add_output(*kind) for i, kind in enumerate(node.types)
    ]
    shaped = [
        [upstream[i] for i in o] if isinstance(o, list) else None if o is None else upstream[o]
        for o in node.outputs
    ]
    upstream = fixed(upstream)  # an op in the gradient may change them
    attrs = defaults_of(schema)
    node.fields["defaults"] = {k: v for k, v in attrs.items() if k not in node.fields["attrs"]}
    returned = call_gradient(gradient, schema, node.inputs, shaped, attrs | node.fields["attrs"])
    gradients = checked(schema, node.inputs, returned, _describe)
    return {"for": Lazy(node, 0), "upstream": upstream, "gradients": gradients}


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
        if len(given) != len(of) or not all(map(_may_be_alike, given, of)):
            raise InvalidArgument(
                f"grad: upstream is {', '.join(map(_describe, given))}, "
                f"expected {', '.join(map(_describe, of))}"
            )
    rules = (_rule(call, call.callee) for call in _nodes_between(of, by) if call.callee is not None)
    node.fields["rules"] = [rule for rule in rules if rule]
    gradients = [node.add_output(value.dtype, value._shape) for value in by]
    return gradients[0] if isinstance(inputs, Lazy) else gradients
