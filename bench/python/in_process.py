"""The routes to add() that stay in the caller's process. Each returns a new array."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import torch
import tvm_ffi
import tvm_ffi.libinfo

from measure import Contender

HERE = Path(__file__).parent


def build(library, *arguments):
    library.parent.mkdir(exist_ok=True)
    command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-o", library, HERE / "add.c"]
    subprocess.run([*command, *arguments], check=True)
    return library


def load_add(library, pointer_type):
    add = ctypes.CDLL(library).add
    add.argtypes, add.restype = [pointer_type] * 3 + [ctypes.c_int64], None
    return add


def through_ctypes(library, a, b):
    add = load_add(library, np.ctypeslib.ndpointer(np.float32, ndim=1, flags="C"))
    names = {"add": add, "empty_like": np.empty_like, "a": a, "b": b}
    return Contender("add(a, b, c := empty_like(a), len(a)) or c", names)


def through_torch(library, a, b, namespace="bench"):
    """custom_op and Library.impl, both over the cheapest ctypes call: bare addresses."""
    add = load_add(library, ctypes.c_void_p)

    def body(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        z = torch.empty_like(x)
        add(x.data_ptr(), y.data_ptr(), z.data_ptr(), x.numel())
        return z

    custom = torch.library.custom_op(
        f"{namespace}::custom", body, mutates_args=(), device_types="cpu"
    )
    registry = torch.library.Library(namespace, "FRAGMENT")
    registry.define("plain(Tensor x, Tensor y) -> Tensor")
    registry.impl("plain", body, "CPU")
    names = {"a": a, "b": b, "registry": registry}  # the op lasts as long as its registry
    return [
        Contender("op(a, b)", {**names, "op": op})
        for op in (custom, getattr(torch.ops, namespace).plain.default)
    ]


def through_tvm_ffi(folder, a, b):
    """With torch tensors, for which it has the exchange API."""
    runtime = Path(tvm_ffi.libinfo.find_libtvm_ffi())
    includes = [f"-I{path}" for path in tvm_ffi.libinfo.include_paths()]
    library = build(folder / "add_tvm_ffi.so", HERE / "add_tvm_ffi.c", *includes, runtime)
    module = tvm_ffi.load_module(str(library))
    return Contender("op(a, b)", {"op": module.add, "module": module, "a": a, "b": b})
