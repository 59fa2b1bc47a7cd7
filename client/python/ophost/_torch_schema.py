"""An op's schema as PyTorch writes one, and the fake results that it gives."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ophost._errors import InvalidArgument
from ophost._extents import Arithmetic, Solver, leaves_shape_open
from ophost._gradients import defaults_of
from ophost._pinned import PinnedOp
from ophost._roles import dtypes_of
from ophost._specs import Spec

_ARITHMETIC = Arithmetic(
    torch.sym_min,
    torch.sym_max,
    torch.broadcast_shapes,
    lambda: torch.library.get_ctx().new_dynamic_size(),
)

# Words of PyTorch's schemas, and parameters of its functions that pass keywords on.
_RESERVED = ("Ellipsis", "NoneType", "keyset", "self")


def spelt(name: str) -> str:
    """Compiled models are Python text, where an argument cannot be a keyword."""
    return f"{name}_" if keyword.iskeyword(name) or name in _RESERVED else name


def returned(schema: dict[str, Any]) -> list[int]:
    """The outputs that the operator has. One cannot both write to an input and return it."""
    return [i for i, output in enumerate(schema["outputs"]) if "inplace" not in output]


def _inputs(inputs: list[dict[str, Any]]) -> Iterator[str]:
    for index, tensor in enumerate(inputs):
        kind = f"Tensor(a{index}!)" if tensor.get("mutable") else "Tensor"
        kind += "[]" if tensor.get("list") else "?" * tensor["optional"]
        may_be_left_off = all(x["optional"] and not x.get("list") for x in inputs[index:])
        yield f"{kind} {spelt(tensor['name'])}{'=None' * may_be_left_off}"


def _keywords(op: PinnedOp) -> Iterator[str]:
    """None stands for the default, since PyTorch's notation cannot spell them all."""
    schema = op.pinned
    for attr in schema["attrs"]:
        kind = attr["type"].replace("list[", "").replace("]", "[]")
        has_value = "default" in attr or attr["name"] in op.attrs
        yield (
            f"{kind}? {spelt(attr['name'])}=None" if has_value else f"{kind} {spelt(attr['name'])}"
        )
    if len(schema["outputs"]) != 1 or {"list", "inplace"} & schema["outputs"][0].keys():
        return
    [output] = schema["outputs"]
    if leaves_shape_open(output["type"]):
        yield "SymInt[]? out_shape=None"
    word = output["type"].partition("[")[0].strip()
    settled = {x["type"].partition("[")[0].strip() for x in schema["inputs"]}
    if word in ("", "any") or word in schema["types"].keys() - settled:
        yield "ScalarType? out_dtype=None"


def signature(op: PinnedOp) -> str:
    schema = op.pinned
    for tensor in (*schema["inputs"], *schema["outputs"]):
        if set(dtypes_of(schema, tensor)) == {"bytes"}:
            raise InvalidArgument(
                f'op "{op.name}": "{tensor["name"]}" holds strings, which PyTorch has no dtype for'
            )
    keywords = [*_keywords(op)]
    arguments = [*_inputs(schema["inputs"]), *["*"] * bool(keywords), *keywords]
    results = [
        "Tensor[]" if schema["outputs"][i].get("list") else "Tensor" for i in returned(schema)
    ]
    return f"({', '.join(arguments)}) -> ({', '.join(results)})"


def _numbers(shape: Sequence[Any], *, as_traced: bool) -> list[int | None]:
    """`as_traced` gives a symbol the value that it has in this trace, without fixing it."""
    return [n if isinstance(n, int) else n.node.hint if as_traced else None for n in shape]


def _infer(
    op: PinnedOp, inputs: Sequence[Any], keywords: dict[str, Any], *, as_traced: bool
) -> list[Any]:
    def spec(x: Any) -> Any:
        if isinstance(x, (list, tuple)):
            return [*map(spec, x)] or None
        return x if x is None else Spec(x.dtype, _numbers(x.shape, as_traced=as_traced))

    if "out_shape" in keywords:
        keywords = keywords | {"out_shape": _numbers(keywords["out_shape"], as_traced=as_traced)}
    return op.infer(*map(spec, inputs), **keywords)


def _empty(op: PinnedOp, output: dict[str, Any], dtype: str, shape: list[Any], device: Any) -> Any:
    if not hasattr(torch, dtype) or dtype in ("int4", "uint4"):
        raise InvalidArgument(
            f'op "{op.name}": output "{output["name"]}" is {dtype}, which PyTorch cannot trace'
        )
    axes = range(len(shape))
    order = [*reversed(axes)] if output.get("order") == "F" else [*axes]
    return torch.empty_permuted(shape, order, dtype=getattr(torch, dtype), device=device)


def fake_outputs(
    op: PinnedOp, inputs: Sequence[Any], keywords: dict[str, Any], device: Any
) -> Iterator[Any]:
    """One for each output that is returned. What only the op can say is a size of its own."""
    op.check()
    schema = op.pinned
    specs = _infer(op, inputs, keywords, as_traced=False)
    solver = Solver(schema, inputs, defaults_of(schema) | dict(op.attrs) | keywords, _ARITHMETIC)

    def fake(index: int, item: int, spec: Any) -> Any:
        output = schema["outputs"][index]
        if spec is not ... and spec.shape is None:  # the op's `infer` needs numbers
            traced = _infer(op, inputs, keywords, as_traced=True)[index]
            shape = (traced[item] if output.get("list") else traced).shape
            spec = Spec(spec.dtype, shape and [None] * len(shape))
        if spec is ... or None in spec:
            raise InvalidArgument(
                f'op "{op.name}": the rank or length of output "{output["name"]}" is not known '
                "until it runs, so it cannot be traced"
            )
        shape = keywords.get("out_shape") or solver.shape(output, item, spec.shape)
        return _empty(op, output, spec.dtype, shape, device)

    for index in returned(schema):
        if isinstance(specs[index], list):
            yield [fake(index, item, spec) for item, spec in enumerate(specs[index])]
        else:
            yield fake(index, 0, specs[index])
