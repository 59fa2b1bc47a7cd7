"""The dtypes that NumPy lacks or stores in another way: small floats, 4-bit types and strings."""

import ml_dtypes
import numpy as np
import pytest
import torch

import ophost
from support import assert_refused, assert_same

TORCH_FLOAT8 = [f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
FLOAT8 = [*TORCH_FLOAT8, "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"]
PACKED = ["int4", "uint4", "float4_e2m1fn"]


def patterns(name, *shape):
    """Every bit pattern of an 8-bit or 4-bit dtype, as far as the shape has room."""
    bits = np.arange(np.prod(shape, dtype=int)) * 7 % (16 if name in PACKED else 256)
    return bits.astype("u1").reshape(shape).view(getattr(ml_dtypes, name))


@pytest.mark.parametrize("name", FLOAT8 + PACKED)
def test_ml_dtypes_go_in_and_come_out(host, call, name):
    for shape in [(), (0, 2), (3, 3), (33, 35)]:
        x = patterns(name, *shape)
        assert_same(call(host.ops.same, x), x)
    block = np.zeros((35, 66), x.dtype)
    call(host.ops.same, x.T, out=block[:, ::2])
    assert_same(block[:, ::2], x.T)
    assert not block.view("u1")[:, 1::2].any()
    assert host.ops.same.infer(x) == host.ops.same.infer((name, x.shape)) == [(name, x.shape)]


@pytest.mark.parametrize("name", TORCH_FLOAT8)
def test_torchs_8_bit_floats_go_in_and_come_out(host, call, name):
    bits = torch.arange(256, dtype=torch.uint8).reshape(16, 16).T
    x = bits.view(getattr(torch, name))
    y = call(host.ops.same, x)
    assert y.dtype == x.dtype and y.view(torch.uint8).equal(bits)
    out = np.zeros((16, 16), getattr(ml_dtypes, name))
    assert call(host.ops.same, x, out=out).view("u1").tolist() == bits.tolist()


def test_an_8_bit_float_may_be_shared(host):
    x = host.empty(300, "float8_e5m2")
    x[:] = 1.5
    assert x.dtype == ml_dtypes.float8_e5m2
    assert set(host.ops.raw(x)) == {0b0_01111_10}


def test_the_first_4_bit_element_is_the_low_half_of_its_byte(host, call):
    y = call(host.ops.from_bits, np.array([0xF1, 0x08], "u1"), out_shape=3, out_dtype="int4")
    assert_same(y, np.array([1, -1, -8], ml_dtypes.int4))


def test_a_write_to_4_bit_elements_comes_back(host, call):
    block = np.array([1, 2, -3, 4, 0.5], ml_dtypes.float4_e2m1fn)
    view = block[::2]
    assert call(host.ops.negate4, view) is view
    assert block.astype("f4").tolist() == [-1, 2, 3, 4, -0.5]


@pytest.mark.parametrize("place", [np.s_[:], np.s_[:, ::2], np.s_[1, 1]], ids=str)
def test_torchs_float4_holds_two_elements_in_each_place(host, call, place):
    bits = torch.arange(24, dtype=torch.uint8).reshape(4, 6)
    before = bits.clone()
    x = bits.view(torch.float4_e2m1fn_x2)[place]
    y = call(host.ops.same, x)
    assert y.dtype == x.dtype and y.view(torch.uint8).equal(torch.atleast_1d(bits[place]))
    assert host.ops.same.infer(x) == [("float4_e2m1fn", (*y.shape[:-1], 2 * y.shape[-1]))]
    assert call(host.ops.negate4, x) is x
    before[place] ^= 0x88
    assert bits.equal(before)


@pytest.mark.parametrize(("name", "size"), [("int4", 2), ("float4_e2m1fn", 1), ("float8_e3m4", 1)])
def test_a_result_that_torch_cannot_hold_is_numpys(host, call, name, size):
    y = call(host.ops.from_bits, torch.ones(1, dtype=torch.uint8), out_shape=size, out_dtype=name)
    assert_same(y, np.array([1, 0][:size], "u1").view(getattr(ml_dtypes, name)))


@pytest.mark.parametrize("dtype", [*PACKED, "bytes", object])
def test_a_dtype_that_must_be_converted_cannot_be_shared(host, dtype):
    assert_refused(lambda: host.empty(1000, dtype), "cannot be shared")


def test_a_dtype_that_ophost_lacks_is_refused(host):
    assert_refused(lambda: host.ops.raw(np.zeros(2, ml_dtypes.float6_e2m3fn)), "float6_e2m3fn")


ROWS = [[b"A\0B", b""], [b"\xc3\xa9", b"LONG" * 200]]
TEXTS = [["a\0b", ""], ["é", "long" * 200]]
STRINGS = {
    "bytes": (b"a\0\xff", b"A\0\xff"),
    "str": ("aé", b"A\xc3\xa9"),
    "bytearray": (bytearray(b"a"), b"A"),
    "memoryview": (memoryview(b"abc")[::2], b"AC"),
    "NumPy's scalar": (np.str_("a"), b"A"),
    "empty": ([], []),
    "empty rows": ([[], []], [[], []]),
    "mixed": (("a", b"b", bytearray(b"c")), [b"A", b"B", b"C"]),
    "nested": (TEXTS, ROWS),
    "unicode array": (np.array(TEXTS, ">U800"), ROWS),
    "bytes array": (np.array(ROWS), ROWS),
    "object array": (np.array(TEXTS, object).T.copy().T, ROWS),
    "no dimensions": (np.array("a"), b"A"),
}
if hasattr(np, "dtypes") and hasattr(np.dtypes, "StringDType"):
    STRINGS["string array"] = np.array(TEXTS, np.dtypes.StringDType()), ROWS


@pytest.mark.parametrize(("x", "expected"), STRINGS.values(), ids=STRINGS)
def test_strings_go_in_and_an_object_array_of_bytes_comes_out(host, call, x, expected):
    y = call(host.ops.shout, x)
    assert (type(y), y.dtype, y.tolist()) == (np.ndarray, object, expected)
    assert host.ops.shout.infer(x) == [("bytes", y.shape)]


def test_a_list_input_takes_a_tensor_of_strings_for_each_item(host, call):
    assert call(host.ops.total_length, [b"a", ["bc", "d"], np.array([["é"]])]) == 6


def test_bytes_are_a_buffer_where_the_op_takes_no_strings(host, call):
    assert call(host.ops.spell, b"abc").item() == b"abc"
    assert call(host.ops.spell, torch.tensor([97], dtype=torch.uint8)).item() == b"a"


def nested_in_itself():
    value = []
    value.append(value)
    return value


WRONG = {
    "number": (["a", 1], ["int", "bytes or str"]),
    "None": (np.array(["a", None]), ["NoneType"]),
    "ragged": ([["a"], ["b", "c"]], ["ragged"]),
    "string for a row": ([["a"], "b"], ["ragged"]),
    "surrogate": ("\ud800", ["surrogate"]),
    "numbers": (np.zeros(2, "u1"), ["uint8", "bytes"]),
    "masked": (np.ma.array(["a"]), ["mask"]),
}


@pytest.mark.parametrize(("x", "words"), WRONG.values(), ids=WRONG)
def test_what_is_not_strings_is_refused(host, call, x, words):
    assert_refused(lambda: call(host.ops.shout, x), 'input "x"', *words)


def test_strings_are_refused_elsewhere(host, call):
    assert_refused(lambda: call(host.ops.spell, "abc"), 'input "x"', "str")
    assert_refused(lambda: call(host.ops.shout, ["a"], out=np.empty(1, object)), 'output "y"')
    with pytest.raises(ophost.LimitExceeded, match="rank"):
        call(host.ops.shout, nested_in_itself())
