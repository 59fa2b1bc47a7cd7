"""Finds written arrays that share an element, when libophost is shown only copies of them."""

from __future__ import annotations

import itertools
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from ophost._errors import InvalidArgument

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ophost._op import Op

_MAX_WORK = 100_000  # the exact answer can take exponential time


def check_apart(op: Op, written: list[tuple[str, int, Any]]) -> None:
    """Takes (role, index, array) for each array that the call writes to."""
    subject = op._roles.subject
    for role, index, array in written:
        if _repeats(array):
            raise InvalidArgument(f'op "{op.name}": the elements of {subject(role, index)} overlap')
    if len(written) < 2:
        return
    places = [(subject(role, index), _footprint(array)) for role, index, array in written]
    for (first, a), (second, b) in itertools.combinations(places, 2):
        if _share(a, b):
            raise InvalidArgument(f'op "{op.name}": {first} and {second} overlap')


def _is_torch(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _repeats(array: Any) -> bool:
    shape = getattr(array, "shape", ())
    strides = array.stride() if _is_torch(array) else getattr(array, "strides", None) or ()
    return 0 not in shape and any(n > 1 and s == 0 for n, s in zip(shape, strides, strict=False))


def _footprint(array: Any) -> NDArray[Any]:
    """An ndarray over the same bytes, which is never read."""
    if _is_torch(array):
        size = array.element_size()
        interface = {
            "version": 3,
            "data": (array.data_ptr(), True),
            "typestr": f"V{size}",
            "shape": tuple(array.shape),
            "strides": tuple(stride * size for stride in array.stride()),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface) if array.numel() else ())
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    try:
        return np.from_dlpack(array)
    except (BufferError, RuntimeError):  # NumPy lacks its dtype, so no converted array is near
        return np.empty(0)


def _share(a: NDArray[Any], b: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=_MAX_WORK))  # type: ignore[arg-type,unused-ignore]
    except RuntimeError:  # too hard to tell
        return True
