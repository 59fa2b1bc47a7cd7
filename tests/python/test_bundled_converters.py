"""The converters in op.h against ml_dtypes, as each compiler builds them."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "tests/bundled/converters.c"
EIGHT_BITS = ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
SMALL_FLOATS = ["float16", "bfloat16", *(f"float8_{name}" for name in EIGHT_BITS)]
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
COMPILERS = {
    "c": ["cc", "-std=c11", *STRICT],
    "c++": ["c++", "-xc++", "-std=c++11", *STRICT],
    "fast math": ["cc", "-O3", "-ffast-math"],
    "clang": ["clang", "-O2", *STRICT],
}


def compile_object(command, folder):
    if not shutil.which(command[0]):
        pytest.skip(f"this machine has no {command[0]}")
    include, output = ROOT / "plugins/include", folder / "converters.o"
    subprocess.run([*command, "-I", include, "-c", SOURCE, "-o", output], check=True)
    return output


@pytest.fixture(scope="module", params=COMPILERS)
def convert(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converters")
    # Linked apart, since -ffast-math would make this process flush subnormals.
    built = compile_object([*COMPILERS[request.param], "-fPIC"], folder)
    subprocess.run(["cc", "-shared", built, "-o", folder / "converters.so"], check=True)
    library = ctypes.CDLL(folder / "converters.so")

    def call(name, source, target, count):
        library[name](*(ctypes.c_void_p(x.ctypes.data) for x in (source, target)), count)
        return target

    return call


@pytest.fixture(scope="module")
def wide():
    """Every value of a float's upper 20 bits, which hold all that is kept and the bit that rounds,
    above lower bits that are none, the least and all."""
    upper = np.arange(1 << 20, dtype=np.uint32) << 12
    return np.concatenate([upper, upper | 1, upper | 0xFFF]).view(np.float32)


def dtype_of(name):
    return np.dtype(np.float16 if name == "float16" else getattr(ml_dtypes, name))


def cast(x, dtype):
    with np.errstate(all="ignore"):
        return x.astype(dtype)


def assert_same_floats(actual, expected):
    """The same bits, but for a NaN's."""
    nan, word = np.isnan(cast(expected, np.float32)), f"u{expected.itemsize}"
    assert np.array_equal(np.isnan(cast(actual, np.float32)), nan)
    assert np.array_equal(actual.view(word)[~nan], expected.view(word)[~nan])


def pack(nibbles):
    return nibbles[::2] & 15 | nibbles[1::2] << 4


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_small_float_widens(convert, name):
    dtype = dtype_of(name)
    small = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    actual = convert(f"widen_{name}", small, np.empty(small.size, np.float32), small.size)
    assert_same_floats(actual, cast(small, np.float32))


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_floats_round_as_in_ml_dtypes(convert, wide, name):
    actual = convert(f"narrow_{name}", wide, np.empty(wide.size, dtype_of(name)), wide.size)
    assert_same_floats(actual, cast(wide, dtype_of(name)))


@pytest.mark.parametrize("name", ["int4", "uint4", "float4_e2m1fn"])
def test_packed_elements_are_read_low_nibble_first(convert, name):
    nibbles = np.indices((16, 16), np.uint8).T.ravel()
    expected = nibbles.view(dtype_of(name)).astype(np.float32 if "float" in name else np.int32)
    actual = convert(f"get_{name}", pack(nibbles), np.empty_like(expected), nibbles.size)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", ["int4", "uint4", "float4_e2m1fn"])
def test_packed_elements_are_written_and_their_neighbours_kept(convert, wide, name):
    values = wide if "float" in name else np.arange(-40, 40, dtype=np.int32)
    expected = cast(values, dtype_of(name)).view(np.uint8)
    expected[-1] = 0xA
    before = np.full(values.size // 2, 0xAA, np.uint8)
    assert np.array_equal(convert(f"set_{name}", values, before, values.size - 1), pack(expected))


def test_the_converters_compile_as_cuda_kernels(tmp_path):
    built = compile_object(["nvcc", "-x", "cu", "-Werror", "all-warnings"], tmp_path)
    assert b"narrow_float8_e4m3fn" in built.read_bytes()
