"""A small array library over the stand-in CUDA driver, with the parts of CuPy that ophost uses."""

import contextlib
import ctypes
import os
import threading
import types
from ctypes import byref, c_size_t, c_void_p

import numpy as np

from support import PATIENCE_S, STANDIN

CUDA = 2  # DLPack's number
LEGACY_STREAM = 1
NON_BLOCKING = 1

_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_current = threading.local()


class Managed(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("header", ctypes.c_uint64 * 4),
        ("data", c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )

    @classmethod
    def inside(cls, capsule):
        return cls.from_address(_pointer_of(capsule, b"dltensor_versioned"))


def cu(name, *arguments, number=0):
    """Calls the driver in a GPU's primary context."""
    driver, context = ctypes.CDLL(os.path.join(STANDIN, "libcuda.so.1")), c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(byref(context), number) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    result = getattr(driver, name)(*arguments)
    assert driver.cuCtxPopCurrent_v2(byref(context)) == 0
    assert result == 0, f"{name} gave {result}"


def counts():
    """The bytes that this process has copied up, down and across."""
    found = (ctypes.c_uint64 * 4)()
    ctypes.CDLL(os.path.join(STANDIN, "libcuda.so.1")).standin_counts(found)
    return np.array(found[:3])


class Stream:
    def __init__(self):
        self.handle = c_void_p()
        cu("cuStreamCreate", byref(self.handle), NON_BLOCKING)
        self.ptr = self.handle.value

    def __enter__(self):
        _current.stream = self
        return self

    def __exit__(self, *exception):
        del _current.stream

    @contextlib.contextmanager
    def held(self):
        """Nothing that is queued in the block runs until it ends."""
        release = threading.Event()
        hold = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: release.wait(PATIENCE_S) and None)
        cu("cuLaunchHostFunc", self.handle, hold, None)
        try:
            yield release
        finally:
            release.set()
            cu("cuStreamSynchronize", self.handle)

    @contextlib.contextmanager
    def captured(self):
        """Fails at the end if the capture was spoilt."""
        cu("cuStreamBeginCapture_v2", self.handle, 0)
        try:
            yield
        finally:
            cu("cuStreamEndCapture", self.handle, None)


def get_current_stream(number=0):
    return getattr(_current, "stream", types.SimpleNamespace(ptr=0, handle=None))


class Device(contextlib.nullcontext):
    def __init__(self, number):
        super().__init__()
        self.id = number


class Array:
    """Of float32, and dense. Its memory is never freed."""

    dtype = np.dtype("float32")

    def __init__(self, values, number=0):
        self.shape, self.device, self.data = values.shape, Device(number), c_void_p()
        cu("cuMemAlloc_v2", byref(self.data), c_size_t(values.nbytes), number=number)
        self._copy("cuMemcpyHtoD_v2", self.data, np.ascontiguousarray(values).ctypes)

    def _copy(self, function, target, source):
        size = c_size_t(4 * int(np.prod(self.shape)))
        cu(function, target, source, size, number=self.device.id)
        cu("cuStreamSynchronize", None, number=self.device.id)

    def get(self):
        values = np.empty(self.shape, self.dtype)
        self._copy("cuMemcpyDtoH_v2", values.ctypes, self.data)
        return values

    def stream(self):
        return get_current_stream()

    def fill(self, value):
        """Only queues."""
        bits = ctypes.c_uint(int(np.float32(value).view(np.uint32)))
        count = c_size_t(int(np.prod(self.shape)))
        cu("cuMemsetD32Async", self.data, bits, count, self.stream().handle)

    def __dlpack_device__(self):
        return CUDA, self.device.id

    def __dlpack__(self, *, stream=None, max_version=None):
        own = self.stream()
        if stream != -1 and (stream or LEGACY_STREAM) != (own.ptr or LEGACY_STREAM):
            event = c_void_p()
            cu("cuEventCreate", byref(event), 0)
            cu("cuEventRecord", event, own.handle)
            cu("cuStreamWaitEvent", c_void_p(stream), event, 0)
            cu("cuEventDestroy_v2", event)
        capsule = np.empty(self.shape, self.dtype).__dlpack__(max_version=max_version)
        managed = Managed.inside(capsule)
        managed.data, managed.device[:] = self.data, self.__dlpack_device__()
        return capsule

    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=type(self).from_dlpack)

    @classmethod
    def from_dlpack(cls, source):
        self = cls.__new__(cls)
        self.capsule = source.__dlpack__(stream=LEGACY_STREAM, max_version=(1, 0))
        managed = Managed.inside(self.capsule)
        assert tuple(managed.device) == source.__dlpack_device__() and managed.device[0] == CUDA
        self.shape = tuple(managed.shape[: managed.ndim])
        self.device, self.data = Device(managed.device[1]), c_void_p(managed.data)
        return self


class CupyArray(Array):
    """With `CUPY` among the modules, ophost asks for the current stream itself."""


CUPY = types.SimpleNamespace(
    ndarray=CupyArray,
    cuda=types.SimpleNamespace(Device=Device, get_current_stream=get_current_stream),
)
