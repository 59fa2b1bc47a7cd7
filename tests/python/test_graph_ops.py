"""The standard ops against NumPy, and what is refused as a graph is built."""

import itertools
import math
import operator

import numpy as np
import pytest

import ophost
from kernel_support import assert_agrees
from ophost import graph
from support import assert_refused, assert_same, floats

OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
DTYPES = ["bool", "int8", "uint8", "int64", "float16", "float32", "float64"]
erf = np.vectorize(math.erf)
FUNCTIONS = {
    name: getattr(np, name)
    for name in ["exp", "expm1", "log", "sqrt", "tanh", "sin", "cos", "tan", "floor", "ceil", "abs"]
}
FUNCTIONS |= {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "rsqrt": lambda x: x**-0.5, "erf": erf}
FUNCTIONS |= {"atan": np.arctan, "neg": np.negative}


def assert_all_agree(host, pairs, tolerance=None, **options):
    lazies, expected = zip(*pairs, strict=True)
    assert [(y.dtype, y.shape) for y in lazies] == [(y.dtype, y.shape) for y in expected]
    for i, (y, values) in enumerate(zip(host.evaluate(lazies, **options), expected, strict=True)):
        assert_agrees(y, np.asarray(values), tolerance, f"result {i}")


@pytest.mark.parametrize("left", DTYPES[1:])
def test_operators_promote_and_broadcast_as_numpys(host, left):
    x = np.array([[1], [2], [7], [100]]).astype(left)
    others = [np.array([3, 1, 5]).astype(dtype) for dtype in ("bool", "uint8", "float32")]
    pairs = []
    for name, y in itertools.product(OPERATORS, [*others, 3, 2.5]):
        function = getattr(operator, name)
        if len(pairs) % 2:
            pairs.append((function(graph.lazy(x), y), function(x, y)))
        else:
            pairs.append((function(y, graph.lazy(x)), function(y, x)))
    assert_all_agree(host, pairs)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_functions_give_numpys_values(device_host, device):
    x = np.linspace(0.05, 1.4, 101, dtype="float32")
    pairs = [
        (getattr(graph, name)(x), f(x.astype(float)).astype("float32"))
        for name, f in FUNCTIONS.items()
    ]
    pairs += [(graph.atan2(x, x[::-1]), np.arctan2(x, x[::-1])), (graph.power(x, x), x**x)]
    pairs += [(graph.lazy(x) ** 2, x**2), (2 ** graph.lazy(x), 2**x)]
    assert_all_agree(device_host, pairs, 4e-6, device=device)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_nan_is_never_passed_over(device_host, device):
    x = floats(5, 70)
    x[1, 0] = x[2, 69] = x[3, 33] = np.nan
    x[4] = -np.inf
    a, y = graph.lazy(x), x[::-1]
    pairs = [(graph.maximum(a, y), np.maximum(x, y)), (graph.minimum(a, y), np.minimum(x, y))]
    pairs += [
        (graph.maximum(2.0, a), np.maximum(2.0, x)),
        (a.max(1), x.max(1)),
        (a.min(0), x.min(0)),
    ]
    pairs += [(a.max(), x.max()), (graph.where(a != a, np.inf, a), np.where(x != x, np.inf, x))]
    assert_all_agree(device_host, pairs, device=device)


def test_reductions_have_numpys_dtypes(host):
    pairs = []
    for dtype, op in itertools.product(DTYPES, ["sum", "mean", "max", "min"]):
        x = (floats(2, 4, 8) % 5).astype(dtype)
        for axis, keepdims in ((0, 2), False), (-1, True):
            pairs.append(
                (
                    getattr(graph, op)(x, axis, keepdims=keepdims),
                    getattr(np, op)(x, axis, keepdims=keepdims),
                )
            )
    assert_all_agree(host, pairs[:28])
    assert_all_agree(host, pairs[28:])
    a = graph.lazy(x)
    total = a.sum(1, keepdims=True)
    assert_all_agree(host, [(a.mean(1), x.mean(1)), (total.mean(1), x.sum(1))])
    assert host.evaluate(graph.sum(np.float32([2**24, 1, 1])), precise=True) == 2**24 + 2
    assert host.evaluate(graph.sum(np.ones(10_000, "float16"))) == 10_000


def test_bits_casts_and_pieces(host):
    x = np.int32([[-3, 0, 5, 300, 7, 8]])
    a = graph.lazy(x)
    pairs = [(a & 6 | 1 ^ a, x & 6 | 1 ^ x), (~a, ~x), (~(a > 0) & (a != 0), x < 0)]
    pairs += [(a.astype(dtype), x.astype(dtype)) for dtype in DTYPES]
    pairs += zip(graph.split(a, [1, 1, -1], axis=1), np.split(x, [1, 1, -1], axis=1), strict=True)
    pairs += [(graph.concat([a, floats(2, 6)]), np.concatenate([x, floats(2, 6)]))]
    pairs += [(graph.split(a, 6, 1)[2] * x, 5 * x), (a, x), (a, x)]
    assert_all_agree(host, pairs)


def test_empty_and_strided_tensors(host):
    x = floats(6, 4)[::-2].T
    pairs = [(graph.lazy(x) * 2, x * 2)]
    for shape in (0,), (2, 0), (0, 3):
        empty = floats(*shape)
        pairs += [(graph.exp(empty) + 1, empty), (graph.sum(empty, 0), empty.sum(0))]
    assert_all_agree(host, pairs)
    assert_refused(lambda: graph.max(floats(2, 0), 1), "no element")


def test_a_mistake_is_raised_on_the_line_that_makes_the_node():
    a, whole = graph.lazy(floats(2, 3)), graph.lazy(np.int8([1]))
    for make, *words in [
        (lambda: a + floats(2), "(2, 3) and (2,)"),
        (lambda: a & 1, "and takes no float32"),
        (lambda: -(a > 0), "bool"),
        (lambda: whole + 300, "300 does not fit int8"),
        (lambda: a.sum(2), "2 is no axis"),
        (lambda: a.sum((0, -2)), "twice"),
        (lambda: graph.split(a, 2, axis=1), "3 is no multiple of 2"),
        (lambda: graph.concat([a, floats(2, 4)]), "(2, 4)"),
        (lambda: a.astype("complex64"), "complex64"),
        (lambda: a + "one", "str"),
        (lambda: a + None, "add: got None", "a tensor or a number"),
        (lambda: graph.lazy([a, a]), "one tensor"),
        (lambda: graph.grad(a, whole), "floats", "int8"),
        (lambda: graph.grad(a, a, floats(3)), "float32[3]", "float32[2, 3]"),
    ]:
        assert_refused(make, *words)
    with pytest.raises(TypeError, match=r"no value until.*cannot be a bool.*graph\.where"):
        bool(a > 0)
    with pytest.raises(TypeError, match="evaluate"):
        np.asarray(a)
    with pytest.raises(TypeError, match=r"in place of np\.sum, use graph\.sum"):
        np.sum(a)
    for product in lambda: a @ a, lambda: floats(2, 2) @ a:
        with pytest.raises(TypeError, match=r"no @.*gemm"):
            product()
    with pytest.raises(AttributeError, match="cannot be transposed"):
        _ = a.T


def test_a_wrong_out_is_told_in_the_callers_terms(host):
    x, fused = floats(3), host.fuse(lambda x: (x + 1, x > 0))
    a = graph.lazy(x)
    for make, *words in [
        (lambda: host.evaluate(a + 1, out=floats(4)), "out is float32[4]", "of float32[3]"),
        (lambda: host.evaluate(a + 1, out=a), "out is of type Lazy"),
        (lambda: host.evaluate([a + 1, a], out=x), "out has 1", "each of 2 results"),
        (lambda: fused(x, out=(None, floats(3))), "out[1] is float32[3]", "of bool[3]"),
        (lambda: fused(x, out=floats(3)), "out has 1", "each of 2 results"),
        (lambda: fused.submit(x, out=(floats(2), None)), "out[0] is float32[2]"),
        (lambda: fused(a, out=x), "out is for the whole graph"),
    ]:
        assert_refused(make, *words)


def test_a_division_by_zero_fails_only_that_call(host):
    x = np.int32([6, 7])
    with pytest.raises(ophost.OpFailed, match=r"(?s)division by zero.*floor_div"):
        host.evaluate(graph.lazy(x) // np.int32([2, 0]))
    assert_same(host.evaluate(graph.lazy(x) // np.int32([2, 1])), np.int32([3, 7]))


def test_a_long_chain_needs_no_deep_stack(host):
    y = a = graph.lazy(np.int64([1, 2, 3]))
    for _ in range(5000):
        y = (y ^ a) + 1
    expected = x = np.int64([1, 2, 3])
    for _ in range(5000):
        expected = (expected ^ x) + 1
    assert_same(host.evaluate(y), expected)
    for _ in range(7000):
        y = -y
    with pytest.raises(ophost.LimitExceeded, match="16384"):
        host.evaluate(y)
