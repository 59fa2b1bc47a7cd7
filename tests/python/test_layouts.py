"""Arrays of every dtype, shape and layout, in every position, against NumPy."""

import array
import ctypes
import math

import ml_dtypes
import numpy as np
import pytest

import ophost
from support import assert_same, floats

NUMPY_DTYPES = "f4 f8 f2 i1 i2 i4 i8 u1 u2 u4 u8 ? c8 c16 q Q".split()  # noqa: SIM905
SWAP_DTYPES = ["f4", "f8", "i2", "u1", "c16"]
GUARD = 0xA5


def random_shape(rng):
    """Sizes lie on both sides of the bound for riding in the lane."""
    return tuple(rng.choice([0, 1, 2, 3, 5, 9], size=rng.integers(5), p=[0.05] + [0.19] * 5))


def random_layout(rng, host, dtype, shape, may_broadcast=False):
    """An array in a block of guard bytes, and that block. The axes may be permuted, stepped,
    reversed and padded by single bytes; the array unaligned, big-endian and in shared memory."""
    dtype = np.dtype(dtype).newbyteorder(">" if rng.random() < 0.2 else "=")
    dense = rng.random() < 0.25
    strides, span = [0] * len(shape), dtype.itemsize
    for axis in range(len(shape))[::-1] if dense else rng.permutation(len(shape)):
        step = span if dense else span * rng.choice([1, 1, 2]) + (rng.random() < 0.1)
        strides[axis] = step if dense else step * rng.choice([1, 1, -1, 0 if may_broadcast else 1])
        span = step * max(shape[axis], 1)
    start = 64 + rng.choice([0, 0, 1, dtype.itemsize])
    block = host.empty(span + 160, "u1") if rng.random() < 0.5 else np.empty(span + 160, "u1")
    block[:] = GUARD
    backwards = sum(-s * max(n - 1, 0) for s, n in zip(strides, shape, strict=True) if s < 0)
    return np.ndarray(shape, dtype, block, start + backwards, strides), block


def random_input(rng, host, dtype, shape):
    x, _ = random_layout(rng, host, dtype, shape, may_broadcast=True)
    x[...] = rng.integers(0, 100, shape)
    x.flags.writeable = rng.random() < 0.5
    return x


def assert_only_filled(out, block, expected):
    assert_same(out.astype(out.dtype.newbyteorder("=")), expected)
    out[...] = np.frombuffer(bytes([GUARD]) * out.itemsize, out.dtype)[0]
    assert (block == GUARD).all()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_every_dtype_in_any_layout_arrives(host, dtype):
    rng = np.random.default_rng(NUMPY_DTYPES.index(dtype))
    for _ in range(100):
        x = random_input(rng, host, dtype, random_shape(rng))
        assert_same(host.ops.copy(x), x)


@pytest.mark.parametrize("submitted", [False, True], ids=["called", "submitted"])
def test_any_layout_works_in_every_position(host, submitted):
    rng = np.random.default_rng(submitted)
    swap = host.ops.swap
    for _ in range(1000):
        dtype = rng.choice(SWAP_DTYPES)
        a, b = (random_input(rng, host, dtype, random_shape(rng)) for _ in range(2))
        new_a, block_a = random_layout(rng, host, dtype, b.shape)
        new_b, block_b = random_layout(rng, host, dtype, a.shape)
        out = new_a, new_b
        results = swap.submit(a, b, out=out).result() if submitted else swap(a, b, out=out)
        assert results[0] is new_a and results[1] is new_b
        assert_only_filled(new_a, block_a, b)
        assert_only_filled(new_b, block_b, a)


@pytest.mark.parametrize("size", [8, 4096])
@pytest.mark.parametrize("shared", [False, True], ids=["ordinary", "shared"])
@pytest.mark.parametrize("place", [np.s_[:-1], np.s_[1:], np.s_[:0:-1]], ids=str)
def test_out_may_overlap_an_input(host, size, shared, place):
    block = host.empty(size + 1) if shared else np.empty(size + 1, "f4")
    block[:] = floats(size + 1)
    host.ops.scale(block[:-1], np.full(size, 2, "f4"), out=block[place])
    assert_same(block[place], floats(size) * 2)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1,) * 32], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "?"])
def test_edge_shapes_keep_their_rank(host, shape, dtype):
    x = np.ones(shape, dtype)
    assert_same(host.ops.copy(x), x)
    assert host.empty(shape, dtype).shape == shape


@pytest.mark.parametrize("size", [3, 3000])
def test_bfloat16_is_ml_dtypes(host, size):
    x = floats(size).astype(ml_dtypes.bfloat16)[::-1]
    assert_same(host.ops.copy(x), x)
    assert host.empty(size, "bfloat16").dtype == host.empty(size, x.dtype).dtype == x.dtype


def test_an_8_bit_float_is_not_taken_for_something_else(host):
    with pytest.raises(ophost.InvalidArgument, match="float8_e5m2"):
        host.ops.copy(np.zeros(4, ml_dtypes.float8_e5m2))


def test_a_read_only_out_is_refused_and_untouched(host):
    out = floats(4)
    out.flags.writeable = False
    for target in (out, memoryview(out), np.broadcast_to(out[0], 4)):
        with pytest.raises(ophost.InvalidArgument, match='output "y" is read-only'):
            host.ops.copy(np.ones(4, "f4"), out=target)
    assert_same(out, floats(4))


def test_a_tensor_may_have_more_than_2_to_the_31_elements(host):
    x = host.empty(2**31 + 16, "uint8")
    x[0], x[-1] = 7, 9
    assert host.ops.ends(x).tolist() == [2**31 + 16, 7, 9]


@pytest.mark.parametrize("shape", [(2**62, 4), (2**64,), (-1,), (2**50,), (None,), 1.5], ids=str)
def test_an_impossible_size_is_refused(host, shape):
    with pytest.raises((ophost.InvalidArgument, ophost.LimitExceeded)):
        host.empty(shape, "float32")


def test_a_broadcast_too_large_to_copy_is_refused(host):
    with pytest.raises(ophost.LimitExceeded):
        host.ops.ends(np.broadcast_to(np.uint8(1), 2**60))


def test_buffers_and_numpy_scalars_go_in(host):
    copy = host.ops.copy
    assert_same(copy(b"abc"), np.array([97, 98, 99], "u1"))
    assert_same(copy(array.array("f", [1, 2])), np.array([1, 2], "f4"))
    assert_same(copy(memoryview(floats(6))[::-2]), floats(6)[::-2])
    assert_same(copy((ctypes.c_int32 * 2)(4, 5)), np.array([4, 5], "i4"))
    assert_same(copy(np.float64(math.pi)), np.array(math.pi))


def test_a_buffer_can_be_out(host):
    native, big_endian = array.array("f", [0, 0]), np.zeros(2, ">f4")
    assert host.ops.copy(floats(2), out=native) is native
    host.ops.copy(floats(2), out=memoryview(big_endian))
    assert native.tolist() == big_endian.tolist() == [0, 1]


def test_a_subclass_of_ndarray_is_read_as_one(host, tmp_path):
    mapped = np.memmap(tmp_path / "x", "f4", "w+", shape=(100,))
    mapped[:] = floats(100)
    assert_same(host.ops.copy(mapped), floats(100))
