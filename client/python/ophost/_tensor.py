"""Tensors on devices, and copies between arrays of any kind."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NoReturn, final

import numpy as np

from ophost import _native
from ophost._errors import InvalidArgument, Unavailable, prefixed
from ophost._specs import device_name, ml_dtype

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ophost._connection import Connection

_DLPACK_CPU = (1, 0)


@final
class Tensor(_native.Tensor):
    """A dense tensor on a device, from Host.empty, Host.tensor or a call.

    Its memory is this process's, so it lasts through crashes, reloads and Host.close.
    """

    __slots__ = ("__weakref__",)

    def __init_subclass__(cls) -> None:
        raise TypeError("ophost.Tensor cannot be subclassed")

    def numpy(self) -> NDArray[Any]:
        """A copy of the values in the host's memory."""
        return download(self._connection, self)

    def copy_from(self, source: Any) -> None:
        """Takes the values of any array of the same dtype and shape, on any device."""
        dtype, shape, device = describe(source)
        if (dtype, shape) != (self.dtype, self.shape):
            raise InvalidArgument(
                f"the source is {dtype}{list(shape)}, expected {self.dtype}{list(self.shape)}"
            )
        # A stream belongs to one GPU, and an OpenCL tensor to one connection.
        if device != self.device and device.startswith("cuda") and self.device.startswith("cuda"):
            source = download(self._connection, source)
        elif device.startswith("opencl") and source._connection is not self._connection:
            source = source.numpy()
        self._connection.copy(self, source)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares a CUDA tensor's memory. A finished call leaves no work for `stream` to follow."""
        if dl_device == _DLPACK_CPU and copy is not False:
            options: dict[str, Any] = {"max_version": max_version} if max_version else {}
            return self.numpy().__dlpack__(**options)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"a tensor on {self.device} cannot be shared with device {dl_device}")
        if not self.device.startswith("cuda"):
            raise BufferError(f"a tensor on {self.device} has no cl_mem to share; use numpy()")
        tensor = upload(self._connection, self, self.device) if copy else self
        return tensor._exporter().__dlpack__(max_version=max_version)

    def __array__(self, *args: object, **options: object) -> NoReturn:
        """Without this, NumPy would quietly make an array of one object."""
        raise TypeError(f"the tensor is on {self.device}; numpy() copies it to the host")

    def __repr__(self) -> str:
        return f"<ophost.Tensor {self.dtype}{list(self.shape)} on {self.device}>"


def describe(source: Any) -> tuple[str, tuple[int, ...], str]:
    """The dtype, shape and device of what a call would take."""
    try:
        return _native.describe(source)
    except InvalidArgument as error:
        raise prefixed("the source ", error) from error.__cause__


def empty(connection: Connection, dtype: str | None, shape: Any, device: object) -> Any:
    """An ndarray for the CPU, and else a Tensor."""
    name = None if device is None else _native.full_device_name(device_name(device))
    if name is not None and name.startswith("opencl") and name not in connection.opencl_devices:
        _find_opencl(connection, name)
    return connection.empty((dtype, shape), name)


def _find_opencl(connection: Connection, name: str) -> None:
    """No driver is involved in making a tensor there, so only its first call would notice."""
    report = json.loads(connection.devices())
    names = [row["device"] for row in report["devices"] if row["device"].startswith("opencl")]
    if name not in names:
        reason = report["absent"].get("opencl", f"the OpenCL driver shows {len(names)}")
        raise Unavailable(f"there is no device {name}; {reason}")
    connection.opencl_devices = names


def upload(connection: Connection, source: Any, device: object) -> Any:
    dtype, shape, _ = describe(source)
    target = empty(connection, dtype, shape, device)
    if isinstance(target, Tensor):
        target.copy_from(source)
    else:
        _owner(connection, source).copy(target, source)
    return target


def download(connection: Connection, source: Any) -> NDArray[Any]:
    dtype, shape, _ = describe(source)
    is_numpys = dtype == "bool" or hasattr(np, dtype)  # NumPy 1 has no np.bool
    array = np.empty(shape, dtype if is_numpys else ml_dtype(dtype))
    _owner(connection, source).copy(array, source)
    return array


def _owner(connection: Connection, source: Any) -> Connection:
    return source._connection if isinstance(source, Tensor) else connection
