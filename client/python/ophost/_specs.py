"""Dtypes and shapes, from the ways that people write them to the one that the extension reads."""

from __future__ import annotations

import contextlib
import operator
import re
import reprlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ophost import _native
from ophost._errors import InvalidArgument, LimitExceeded, Unavailable

Shape = tuple[int | None, ...]
Pair = tuple[str | None, Shape | None]
Fetch = Callable[[Any], Any]  # copies an array on a device to the host

_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4}  # DLPack's
_MAX_CALL_TENSORS = 256
_STRINGS = (str, bytes, bytearray, memoryview)


class Spec(tuple[str | None, Shape | None]):
    """A tensor without its data: the pair (dtype, shape), which also has a format and a device.

    It compares and unpacks as that pair. A shape or an extent that is not known is None.
    """

    format: str | None
    """Such as "NHWC"; None when it is not stated."""
    device: str

    def __new__(
        cls, dtype: Any, shape: Any, format: str | None = None, device: str = "cpu"
    ) -> Spec:
        self = super().__new__(cls, (dtype_name(dtype), shape_tuple(shape)))
        self.format, self.device = format, device
        return self

    @property
    def dtype(self) -> str | None:
        return self[0]

    @property
    def shape(self) -> Shape | None:
        return self[1]

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"Spec({self[0]!r}, {self[1]!r}, format={self.format!r}, device={self.device!r})"


def inferred(dtype: str | None, shape: Shape | None, format: str, kind: int, number: int) -> Spec:
    name = next((name for name, known in _DEVICE_TYPES.items() if known == kind), "cpu")
    return Spec(dtype, shape, format or None, name if name == "cpu" else f"{name}:{number}")


def _device_numbers(device: object) -> tuple[int, int]:
    name, _, number = str(device).partition(":")
    if name not in _DEVICE_TYPES or not re.fullmatch("[0-9]{0,6}", number):
        raise InvalidArgument(f"{device!r} is not a device")
    return _DEVICE_TYPES[name], int(number or 0)


def device_name(device: Any) -> str:
    """Takes a name, or PyTorch's or CuPy's object for a device."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if isinstance(device, str) or (torch is not None and isinstance(device, torch.device)):
        return str(device)
    if cupy is not None and isinstance(device, cupy.cuda.Device):
        return f"cuda:{device.id}"
    raise InvalidArgument(f"device has type {type(device).__name__}, expected str")


def _device_of(array: Any) -> tuple[int, int]:
    device = str(getattr(array, "device", ""))
    if device.partition(":")[0] in _DEVICE_TYPES:
        return _device_numbers(device)
    with contextlib.suppress(Exception):  # one that only stands for an array may have no answer
        kind, number = array.__dlpack_device__()
        if kind == _DEVICE_TYPES["cuda"]:
            return int(kind), number
    return _device_numbers("cpu")


def _is_torch_dtype(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.dtype)


def is_dtype(value: object) -> bool:
    """Whether it is NumPy's or PyTorch's object for a dtype."""
    is_scalar_type = isinstance(value, type) and issubclass(value, np.generic)
    return is_scalar_type or isinstance(value, np.dtype) or _is_torch_dtype(value)


def dtype_name(dtype: Any) -> str | None:
    if dtype is None:
        return None
    if isinstance(dtype, str) and _native.is_dtype(dtype):  # NumPy alone does not know them all
        return dtype
    if _is_torch_dtype(dtype):
        return str(dtype).removeprefix("torch.").removesuffix("_x2")
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise InvalidArgument(f"{dtype!r} is not a dtype") from None
    return "bytes" if known.kind in "OSUT" else str(known.name)


def ml_dtype(name: str) -> Any:
    """The scalar type for a dtype that NumPy itself lacks."""
    try:
        import ml_dtypes
    except ImportError:
        raise Unavailable(f"a NumPy array of {name} needs the package ml_dtypes") from None
    return getattr(ml_dtypes, name)


def shape_tuple(shape: Any) -> Shape | None:
    if shape is None:
        return None
    try:
        extents = shape if np.iterable(shape) else [shape]
        return tuple(None if extent is None else operator.index(extent) for extent in extents)
    except TypeError:
        raise InvalidArgument(f"{shape!r} is not a shape") from None


def list_spec(value: Any, takes_strings: bool, fetch: Fetch | None) -> list[tuple[Any, ...]]:
    if not isinstance(value, (tuple, list)) or (_is_pair(value) and not takes_strings):
        raise InvalidArgument(f"got {reprlib.repr(value)}, expected a list")
    if len(value) > _MAX_CALL_TENSORS:
        raise LimitExceeded(f"got {len(value)} items; a call may have {_MAX_CALL_TENSORS} tensors")
    return [input_spec(item, takes_strings, fetch) for item in value]


def input_spec(value: Any, takes_strings: bool, fetch: Fetch | None) -> tuple[Any, ...]:
    """Takes a Spec, a (dtype, shape) pair, or what a call takes. `fetch` asks for its values."""
    if isinstance(value, Spec):
        if not isinstance(value.format, str | None) or not (value.format or "").isprintable():
            raise InvalidArgument(f"{value.format!r} is not a format")
        return *value, value.format, _device_numbers(value.device)
    if _is_pair(value):
        return dtype_name(value[0]), shape_tuple(value[1])
    if value is None or (isinstance(value, (tuple, list)) and not takes_strings):
        raise InvalidArgument(f"got {reprlib.repr(value)}, expected (dtype, shape) or an array")
    is_array = hasattr(value, "dtype") and hasattr(value, "shape")
    if is_array and (fetch is None or str(getattr(value, "device", "")) == "meta"):
        return dtype_name(value.dtype), _elements(value), None, _device_of(value)
    found = _native.read_values(value, takes_strings)
    if found is not None:
        return *found[:2], None, _device_numbers("cpu"), found[2]
    dtype, shape, device = _native.describe(value)
    found = _native.read_values(fetch(value), False) if fetch else None
    return dtype, shape, None, _device_numbers(device), *(found[2:] if found else ())


def _is_pair(value: Any) -> bool:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        return False
    dtype, shape = value
    is_array = hasattr(dtype, "shape") and not isinstance(dtype, (type, np.dtype))
    return not (
        dtype is None or is_array or isinstance(dtype, (tuple, list)) or isinstance(shape, _STRINGS)
    )


def _elements(array: Any) -> Shape | None:
    """An array's shape, counting both elements of each pair that PyTorch packs."""
    shape = shape_tuple(array.shape)
    if shape is None or not str(array.dtype).endswith("_x2"):
        return shape
    *rows, pairs = shape or (1,)
    return *rows, pairs and 2 * pairs


def output_specs(out_shape: Any, out_dtype: Any, count: int) -> list[Pair]:
    shapes = _one_for_each("out_shape", out_shape, count)
    dtypes = _one_for_each("out_dtype", out_dtype, count)
    return [(dtype_name(d), shape_tuple(s)) for d, s in zip(dtypes, shapes, strict=True)]


def _one_for_each(option: str, value: Any, count: int) -> list[Any]:
    if count == 1 or value is None:
        return [value] * count
    if not isinstance(value, (tuple, list)) or len(value) != count:
        raise InvalidArgument(f"{option} is {value!r}, expected one for each of {count} outputs")
    return list(value)
