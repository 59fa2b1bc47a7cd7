"""Finds the CUDA stream whose work a call must come after."""

from __future__ import annotations

import sys
from typing import Any

from ophost import _native
from ophost._dlpack import capsule, framework
from ophost._errors import InvalidArgument

_DEFAULT = 1  # DLPack's and the driver's number for the default stream, which frameworks call 0


def choose(arrays: list[tuple[Any, int]]) -> int:
    """Takes (array, its GPU's number). Returns a stream that follows the work on all of them."""
    number = arrays[0][1]
    if any(other != number for _, other in arrays):
        return _DEFAULT  # libophost refuses the call, and names the tensors
    foreign = [(x, framework(x)) for x, _ in arrays if not isinstance(x, _native.Tensor)]
    current = {name: _current(name, number) for name in dict.fromkeys(n for _, n in foreign if n)}
    stream = next(iter(current.values())) if current else _ambient(number)
    for array, name in foreign:
        if name is None or current[name] != stream:
            _hand_over(array, name, stream)
    return stream


def _current(name: str, number: int) -> int:
    cuda = sys.modules[name].cuda
    if name == "torch":
        return cuda.current_stream(number).cuda_stream or _DEFAULT
    return cuda.get_current_stream(number).ptr or _DEFAULT


def _ambient(number: int) -> int:
    """An ophost.Tensor has no stream, but a framework may be writing to it through a view."""
    torch, stream = sys.modules.get("torch"), _DEFAULT
    if torch is not None and torch.cuda.is_initialized():
        stream = _current("torch", number)
    if stream == _DEFAULT and sys.modules.get("cupy") is not None:
        stream = _current("cupy", number)
    return stream


def _hand_over(array: Any, name: str | None, stream: int) -> None:
    """By DLPack's rule, a producer makes the stream that it is given wait for its own."""
    try:
        # PyTorch refuses to export some tensors, and any other of that GPU does as well.
        capsule(array.new_empty(0) if name == "torch" else array, name, stream)
    except Exception as error:
        kind = type(array).__name__
        raise InvalidArgument(f"cannot wait for the stream of a {kind}: {error}") from error
