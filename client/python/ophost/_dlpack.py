"""DLPack by capsule, for the tensors that the extension cannot take through the exchange API."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from ophost._errors import InvalidArgument

_NO_WAIT = -1  # as DLPack's stream


def framework(array: Any) -> str | None:
    """The array's module, if it is one whose current CUDA stream can be asked for."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and isinstance(array, torch.Tensor):
        return "torch"
    return "cupy" if cupy is not None and isinstance(array, cupy.ndarray) else None


def export(array: Any, written: bool) -> object:
    """A capsule for the array. An error's message follows the argument's name."""
    name = framework(array)
    if name == "torch":
        array = _plain_tensor(sys.modules[name], array, written)
    try:
        # The call will follow their stream. A wait between streams would spoil a graph's capture.
        if name == "cupy" or (name == "torch" and array.is_cuda):
            return capsule(array, name, _NO_WAIT)
        try:
            return array.__dlpack__(max_version=(1, 2))
        except TypeError:  # the protocol's way to find a producer from before versions
            return array.__dlpack__()
    except Exception as error:
        raise InvalidArgument(f"cannot be exported through DLPack: {error}") from error


def capsule(array: Any, name: str | None, stream: int) -> object:
    """For an array on a GPU, of that framework. Both want its GPU to be the current one."""
    if name == "torch":
        current = sys.modules[name].cuda.device(array.device)
    else:
        current = array.device if name == "cupy" else contextlib.nullcontext()
    with current:
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 2))
        except TypeError:
            return array.__dlpack__(stream=stream)


def _plain_tensor(torch: Any, tensor: Any, written: bool) -> Any:
    """A tensor with the same values, all of them in its memory as they are."""
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise InvalidArgument(f"is a {type(tensor).__name__}, which has no plain memory")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise InvalidArgument(
            "requires a gradient, which the call would lose; detach it, or use torch.no_grad()"
        )
    if written and (tensor.is_conj() or tensor.is_neg()):
        raise InvalidArgument("is a conjugated or negated view, which cannot be written to")
    if tensor.layout == torch.strided and tensor.numel():
        try:
            size = tensor.untyped_storage().nbytes()
        except RuntimeError as error:  # as inside torch.vmap
            raise InvalidArgument(f"has no plain memory: {error}") from None
        if not size:
            raise InvalidArgument("has no data: its storage is empty")
    return tensor.detach().resolve_conj().resolve_neg()


def _copyable(tensor: Any) -> Any:
    """The same memory, as bytes where PyTorch may have no copy for the dtype."""
    torch = sys.modules["torch"]
    return tensor.detach().view(torch.uint8) if tensor.element_size() == 1 else tensor.detach()


def dense(tensor: Any) -> tuple[Any, bool]:
    """A dense copy, and True."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor):
        raise InvalidArgument("has 4-bit elements and is not dense")
    return _copyable(tensor).clone(memory_format=torch.contiguous_format).view(tensor.dtype), True


def steady(tensor: Any, read: bool) -> tuple[Any, bool]:
    """A torch tensor whose memory stays where it is, and whether that is a stand-in.

    Holding a tensor does not hold its memory: resize_ moves that, and set_ drops it.
    """
    if not tensor.untyped_storage().resizable():
        return tensor.detach(), False
    return dense(tensor) if read else (tensor.new_empty(tensor.shape), True)


def copy_back(array: Any, stand_in: Any) -> None:
    if (array.dtype, array.shape) != (stand_in.dtype, stand_in.shape):
        raise InvalidArgument("a tensor that the op writes changed its dtype or shape in the call")
    torch = sys.modules["torch"]
    try:
        with torch.inference_mode():  # as the caller may have been
            _copyable(array).copy_(_copyable(stand_in))
        if array.is_cuda:  # another thread, on another stream, may take the result
            torch.cuda.current_stream(array.device).synchronize()
    except RuntimeError as error:
        raise InvalidArgument(f"the op's result cannot be copied back: {error}") from None


def _library(model: Any) -> Any:
    """The library that made `model`, if it has a from_dlpack."""
    if hasattr(model, "__array_namespace__"):
        libraries = [model.__array_namespace__()]
    else:
        libraries = [sys.modules.get(t.__module__.partition(".")[0]) for t in type(model).__mro__]
    return next((library for library in libraries if hasattr(library, "from_dlpack")), None)


def importer(model: Any) -> Callable[[Any], Any] | None:
    return getattr(_library(model), "from_dlpack", None)


def has_dtype(model: Any, name: str) -> bool:
    return hasattr(_library(model), name) or str(getattr(model, "dtype", None)) == name
