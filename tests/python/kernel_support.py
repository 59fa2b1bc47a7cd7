"""What the tests of kernels share."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest

from support import HAS_GPU, STANDIN

KERNEL_FILES = Path(__file__).parent / "kernel_files"
needs_cuda = pytest.mark.skipif(not (HAS_GPU or STANDIN), reason="there is no CUDA driver")


class Target:
    """A device, or the CPU's precise mode."""

    def __init__(self, host, name):
        self.host, self.name = host, name
        self.device = "cpu" if name == "precise" else name

    def compile(self, kernel, *, precise=False):
        op = self.host.compile(kernel).using(precise=precise or self.name == "precise")
        return functools.partial(op, device=self.device)

    def tolerance(self, dtype):
        """For an approximated function, with the reference's own error. OpenCL allows 16 ulp."""
        ulp = float(np.finfo(dtype).eps)
        if np.dtype(dtype) == np.float16:
            return ulp
        if self.name == "cpu":
            return {"float32": 3e-6, "float64": 1e-15}[np.dtype(dtype).name] + ulp
        return ulp * (4 if self.name == "precise" else 16)


def seeds(first, last):
    first, _, last = os.environ.get("OPHOST_TEST_SEEDS", f"{first}-{last}").partition("-")
    return pytest.mark.parametrize("seed", range(int(first), int(last or first) + 1))


def run_file(path, source):
    """Saves a module, and returns its globals. No bytecode is cached to outlast an edit."""
    path.write_text(source)
    names = {}
    exec(compile(source, str(path), "exec"), names)
    return names


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def differences(actual, expected, tolerance=None):
    """Where they differ: in any bit but a NaN's, or with a tolerance by more than that."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        return actual != expected
    both_nan = np.isnan(actual) & np.isnan(expected)
    if tolerance is None:
        return ~(both_nan | (actual == expected) & (np.signbit(actual) == np.signbit(expected)))
    least_normal = float(np.finfo(expected.dtype).tiny)
    with np.errstate(all="ignore"):
        a, e = actual.astype("float64"), expected.astype("float64")
        near = np.isfinite(e) & (abs(a - e) <= np.maximum(tolerance * abs(e), least_normal))
    return ~(both_nan | (a == e) | near)


def assert_agrees(actual, expected, tolerance=None, what="the result"):
    wrong = np.argwhere(differences(actual, expected, tolerance))
    if len(wrong):
        at = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{what} differs in {len(wrong)} of {expected.size} elements; "
            f"at {at} it is {actual[at]!r}, expected {expected[at]!r}"
        )


def dirty_like(host, array):
    """In shared memory, so that the op writes to this very array."""
    dirty = host.empty(array.shape, array.dtype)
    dirty[...] = 77
    return dirty
