"""An op's schema as a Python signature, and as the text that help() shows."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Mapping
from inspect import Parameter, Signature
from types import GenericAlias
from typing import Any

_OPTIONS = ("out", "out_shape", "out_dtype", "timeout", "device")
_ATTR_TYPES: dict[str, Any] = {"bool": bool, "int": int, "float": float, "str": str}
_ATTR_TYPES |= {f"list[{name}]": GenericAlias(list, kind) for name, kind in _ATTR_TYPES.items()}
_ATTR_TYPES["list[list[int]]"] = list[list[int]]


class _TensorType(str):
    """An annotation that prints as the manifest has it, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def signature(schema: dict[str, Any], bound: Mapping[str, Any]) -> Signature:
    parameters = [*_inputs(schema["inputs"]), *_keywords(schema["attrs"], bound)]
    outputs = ", ".join(_output_type(output, schema["inputs"]) for output in schema["outputs"])
    returns = outputs if len(schema["outputs"]) == 1 else f"tuple[{outputs}]"
    return Signature(parameters, return_annotation=_TensorType(returns) if outputs else None)


def _tensor_type(tensor: dict[str, Any]) -> str:
    text: str = tensor["type"] or "array"
    return (f"list[{text}]" if tensor.get("list") else text) + " | None" * bool(
        tensor.get("optional")
    )


def _output_type(output: dict[str, Any], inputs: list[dict[str, Any]]) -> str:
    return _tensor_type(next((x for x in inputs if x["name"] == output.get("inplace")), output))


def _inputs(inputs: list[dict[str, Any]]) -> Iterator[Parameter]:
    for index, tensor in enumerate(inputs):
        may_be_left_off = all(later["optional"] for later in inputs[index:])
        yield Parameter(
            tensor["name"],
            Parameter.POSITIONAL_ONLY,
            default=None if may_be_left_off else Parameter.empty,
            annotation=_TensorType(_tensor_type(tensor)),
        )


def _keywords(attrs: list[dict[str, Any]], bound: Mapping[str, Any]) -> Iterator[Parameter]:
    spellable = [attr for attr in attrs if not keyword.iskeyword(attr["name"])]
    for attr in spellable:
        yield Parameter(
            attr["name"],
            Parameter.KEYWORD_ONLY,
            default=bound.get(attr["name"], attr.get("default", Parameter.empty)),
            annotation=_ATTR_TYPES[attr["type"]],
        )
    for option in _OPTIONS:
        yield Parameter(option, Parameter.KEYWORD_ONLY, default=None)
    if len(spellable) < len(attrs):  # such as "lambda"
        yield Parameter("_reserved_words", Parameter.VAR_KEYWORD)


def describe(schema: dict[str, Any], bound: Mapping[str, Any]) -> str:
    types = [f"{name} is one of {', '.join(dtypes)}." for name, dtypes in schema["types"].items()]
    outputs = ", ".join(output["name"] for output in schema["outputs"])
    words = [attr["name"] for attr in schema["attrs"] if keyword.iskeyword(attr["name"])]
    notes = [f"The attribute {word} is given as **{{{word!r}: value}}." for word in words]
    notes += [f"The op writes to {x['name']}." for x in schema["inputs"] if x.get("mutable")]
    notes += [f"Requires {condition}." for condition in schema.get("requires", ())]
    notes += ["It keeps a state from call to call."] * bool(schema.get("stateful"))
    if "devices" in schema:
        notes += [f"It runs on {', '.join(schema['devices'])}."]
    paragraphs = [
        f"{schema['name']}{signature(schema, bound)}",
        (schema.get("doc") or "").strip(),
        "\n".join([*types, *notes, f"Returns {outputs or 'nothing'}."]),
    ]
    return "\n\n".join(filter(None, paragraphs))
