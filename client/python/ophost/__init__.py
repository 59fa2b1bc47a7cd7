"""Calls custom tensor ops that run, isolated and hot-reloadable, in ophost's workers.

with ophost.connect(plugins=["./ops"]) as host:
    y = host.ops.scale_rows(x, w, factor=2.0)
"""

import importlib
from types import ModuleType

from ophost import _native
from ophost._errors import (
    BuildError,
    Cancelled,
    Error,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    OpCrashed,
    OpFailed,
    StateLost,
    Timeout,
    Unavailable,
)
from ophost._future import Future
from ophost._host import Host, Ops, connect
from ophost._kernel import kernel
from ophost._op import Op, Support
from ophost._roles import SKIP, Skip
from ophost._specs import Spec
from ophost._tensor import Tensor

__version__: str = _native.release

__all__ = [
    "SKIP",
    "BuildError",
    "Cancelled",
    "Error",
    "Future",
    "Host",
    "InvalidArgument",
    "LimitExceeded",
    "NotFound",
    "Op",
    "OpCrashed",
    "OpFailed",
    "Ops",
    "Skip",
    "Spec",
    "StateLost",
    "Support",
    "Tensor",
    "Timeout",
    "Unavailable",
    "connect",
    "kernel",
]

# Tracebacks, help() and pickles then show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
del _name


def __getattr__(name: str) -> ModuleType:
    """These are imported on first use, since a framework takes seconds."""
    if name not in ("graph", "onnxruntime", "ray", "tensorflow", "torch"):
        raise AttributeError(f"module 'ophost' has no attribute {name!r}")
    return importlib.import_module(f"ophost.{name}")
