"""@ophost.kernel as plain Python, against values that are worked out here."""

import functools
import math
import pickle
import traceback
from functools import reduce
from math import sqrt

import numpy as np
import pytest
import torch
from numpy import bool_, float16, float32, float64, int8, int32, int64, uint8, uint64

import ophost
from kernel_support import run_file
from support import assert_same, floats, run_script

pytestmark = pytest.mark.filterwarnings("error")


@ophost.kernel
def row_sum(a, scale: float = 1, offset=0):
    """Sums each row."""
    out = output_tensor((a.shape[0],), a.dtype)
    for i in parallel(a.shape[0]):
        for k in reduce(a.shape[1]):
            out[i] += a[i, k] * scale + offset
    return out


def evaluate(expression):
    """The value and type that it has inside a kernel."""
    seen = []
    names = {"keep": seen.append, "yes": np.True_}
    exec(f"def probe(x):\n    keep({expression})\n    return x", names)
    ophost.kernel(names["probe"])(np.zeros(1))
    return seen[0]


VALUES = {
    "int8(127) + 1": int8(-128),
    "int8(300)": int8(44),
    "uint64(-1)": uint64(2**64 - 1),
    "int8(-2.9)": int8(-2),
    "int8(300.0)": int8(127),
    "uint8(float32(-3))": uint8(0),
    "int64(inf)": int64(2**63 - 1),
    "int32(nan)": int32(0),
    "float16(1e6)": float16("inf"),
    "float32(2**60 + 2**36 + 1)": float32(2**60 + 2**37),
    "sqrt(4)": 2.0,
    "sqrt(-1)": math.nan,
    "sqrt(int8(4))": float16(2),
    "sqrt(int32(4))": float64(2),
    "rsqrt(float32(4))": float32(0.5),
    "log(0)": -math.inf,
    "exp(1000)": math.inf,
    "sigmoid(float32(-1000))": float32(0),
    "sigmoid(0)": 0.5,
    "erf(float16(10))": float16(1),
    "atan2(float32(1), 0)": float32(math.pi / 2),
    "floor(-2.5)": -3.0,
    "round(float32(2.5))": float32(2),
    "round(-0.5)": -0.0,
    "ceil(int64(2**62 + 1))": int64(2**62 + 1),
    "abs(int8(-128))": int8(-128),
    "sign(-3)": -1,
    "sign(nan)": math.nan,
    "power(2, -1)": 0.5,
    "power(2, 64)": 0,
    "power(int8(3), 5)": int8(-13),
    "ceil_div(7, 2)": 4,
    "ceil_div(uint8(255), 2)": uint8(128),
    "ceil_div(int8(-128), 3)": int8(-42),
    "ceil_div(float32(-7), 2)": float32(-3),
    "max(float32(-1), 0)": float32(0),
    "max(3, 2.5)": 3.0,
    "min(int8(1), uint8(2), float16(3))": float16(1),
    "min(uint8(200), 300)": uint8(200),
    "min(nan, 1)": math.nan,
    "min(1, nan)": 1.0,
    "max(-0.0, 0.0)": -0.0,
    "isnan(nan)": True,
    "isfinite(int8(1))": bool_(True),
    "float32(1) / 0": float32("inf"),
    "[*grid((2, 2))]": [(0, 0), (0, 1), (1, 0), (1, 1)],
    "[*grid(())]": [()],
}


@pytest.mark.parametrize("expression", VALUES)
def test_a_value_and_its_type(expression):
    actual, expected = evaluate(expression), VALUES[expression]
    assert (type(actual), repr(actual)) == (type(expected), repr(expected))


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("ceil_div(int8(1), 0)", ZeroDivisionError),
        ("int8(1) // 0", RuntimeWarning),
        ("int8(1) % 0", RuntimeWarning),
        ("power(int8(2), -1)", ValueError),
        ("sign(yes)", TypeError),
        ("exp(1, 2)", TypeError),
        ("max(1)", TypeError),
        ("allocate((1,), 'complex64')", TypeError),
    ],
)
def test_what_the_op_fails_on_does_not_pass_in_silence(expression, error):
    with pytest.raises(error):
        evaluate(expression)


def test_it_is_still_the_function():
    assert_same(row_sum(floats(2, 3)), np.float32([3, 12]))
    assert (row_sum.__name__, row_sum.__doc__) == ("row_sum", "Sums each row.")
    assert pickle.loads(pickle.dumps(row_sum)) is row_sum


def test_attributes_are_weak_and_typed():
    x = np.float16([[2048]])
    assert_same(row_sum(x, scale=float64(1.0004), offset=int64(1)), np.float16([2048]))
    assert_same(row_sum(np.int8([[100]]), scale=2), np.int8([127]))  # a float, so it saturates
    with pytest.raises(TypeError, match=r'"offset" is 1\.5, expected int'):
        row_sum(x, offset=1.5)


def test_stores_convert_and_a_returned_parameter_is_the_callers():
    @ophost.kernel
    def store(x, narrow):
        flags = output_tensor(x.shape, "bool")
        with attr("unroll", 2), block_realize(flags):
            for g in grid(x.shape):
                narrow[g] = x[g]
                flags[g] = x[g]
        return flags, narrow

    narrow = np.zeros(8, ">i2")[::2]
    flags, same = store(np.array([np.nan, -1e9, 2.7, 0]), narrow)
    assert same is narrow and narrow.tolist() == [0, -32768, 2, 0]
    assert_same(flags, np.array([True, True, True, False]))
    narrow = torch.zeros(1, dtype=torch.uint8)
    assert store(np.array([-1]), narrow)[1] is narrow and narrow.item() == 255


def test_intrinsics_hide_imports_in_helpers_too_and_leak_nowhere():
    def root(x):
        return sqrt(x) + later()

    @ophost.kernel
    def roots(x):
        x[0] = root(x[0])
        return x

    def later():
        return rsqrt(4)

    assert np.isnan(roots(np.float32([-1]))[0])
    assert roots(np.float32([4]))[0] == 2.5
    assert sqrt is math.sqrt and reduce is functools.reduce and "rsqrt" not in globals()


def test_a_def_hides_an_intrinsic_but_a_kernel_does_not(tmp_path):
    source = """import ophost
def exp(x):
    return x + BASE
@ophost.kernel
def tanh(x):
    x[0] = exp(tanh(x[0]))
    return x
BASE = 10
"""
    names = run_file(tmp_path / "own.py", source)
    assert names["tanh"](np.float32([99]))[0] == 11
    names["BASE"] = 20
    assert names["tanh"](np.float32([99]))[0] == 21


def test_a_traceback_ends_on_the_kernels_own_line():
    @ophost.kernel
    def past_the_end(x):
        x[0] = x[len(x)]
        return x

    with pytest.raises(IndexError) as caught:
        past_the_end(floats(3))
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.filename, frame.line) == (__file__, "x[0] = x[len(x)]")


def test_only_tensors_go_in_and_come_out():
    with pytest.raises(TypeError, match='"a" has dtype complex64'):
        row_sum(np.zeros((1, 1), "complex64"))
    with pytest.raises(TypeError, match="expected only tensors"):
        ophost.kernel(lambda x: x[0])(floats(1))


def test_the_decorator_refuses_what_is_no_function_or_no_dict():
    with pytest.raises(ophost.InvalidArgument, match="has type str, expected a function"):
        ophost.kernel("row_sum")
    with pytest.raises(ophost.InvalidArgument, match="reg_info has type str"):
        ophost.kernel(reg_info="info.json")


def test_importing_ophost_leaves_the_kernels_modules_for_later():
    assert run_script("print('ophost._intrinsics' in sys.modules)") == "False\n"
