"""Compiled kernels as ops: their schemas, their failures, and their results on large inputs."""

import linecache
import re

import numpy as np
import pytest

import ophost
from kernel_support import assert_agrees, dirty_like
from support import STANDIN, assert_refused, assert_same, floats


@ophost.kernel
def windows(x, total, width=2, scale: float = 1, negate=False):
    """Sums windows of each row."""
    rows, columns = x.shape
    sums = output_tensor((rows, ceil_div(columns, width)), x.dtype)
    last = output_tensor((rows + 1,), "int64")
    for i in range(rows):
        for j in range(columns):
            sums[i, j // width] += -x[i, j] if negate else x[i, j] * scale
            total[()] += x[i, j]
            last[i + 1] = j
    return last, total, sums


@ophost.kernel
def negated(x):
    y = output_tensor(x.shape, x.dtype)
    for g in grid(x.shape):
        y[g] = -x[g]
    return y


def test_the_schema_comes_from_the_source(host):
    op = host.compile(windows)
    schema = op.schema
    assert (schema["name"], schema["doc"]) == ("windows", "Sums windows of each row.")
    inputs = [(t["name"], bool(t.get("mutable"))) for t in schema["inputs"]]
    assert inputs == [("x", False), ("total", True)]
    outputs = [(t["name"], t.get("inplace") or None) for t in schema["outputs"]]
    assert outputs == [("last", None), ("total_out", "total"), ("sums", None)]
    attrs = [(a["name"], a["type"], a["default"]) for a in schema["attrs"]]
    assert attrs == [("width", "int", 2), ("scale", "float", 1.0), ("negate", "bool", False)]
    assert set(op.devices) == {"cpu", "cuda", "opencl"}

    specs = op.infer(("float16", (None, 7)), ("float64", ()), width=3)
    assert specs == [("int64", (None,)), ("float64", ()), ("float16", (None, 3))]
    assert op.infer(("uint8", (4, 0)), ("uint8", ()))[::2] == [("int64", (5,)), ("uint8", (4, 0))]
    assert_refused(lambda: op(floats(3), floats()), '"x"')
    assert_refused(lambda: op(floats(1, 1).astype("complex64"), floats()), '"x"', "complex64")
    assert_refused(lambda: op(floats(1, 1), floats(), width=0.5), "width")


def test_a_returned_parameter_is_written_in_place_and_outputs_start_as_zero(target):
    x, total = floats(3, 2).T, np.array(100, "float32")
    out = dirty_like(target.host, np.zeros(3, "int64")), None, dirty_like(target.host, floats(2, 2))
    last, same, sums = target.compile(windows)(x, total, scale=2, out=out)
    assert same is total and total == 115
    assert_same(last, np.int64([0, 2, 2]))
    assert_same(sums, np.float32([[4, 8], [8, 10]]))


def test_one_kernel_serves_every_rank_and_size(host):
    op = host.compile(negated)
    for shape in (), (0,), (1,), (70,), (2, 0, 3), (2, 3, 17):
        assert_agrees(op(floats(*shape)), np.asarray(-floats(*shape)))
    assert_refused(lambda: op(np.ones(2, bool)), "y[g] = -x[g]")


@ophost.kernel
def hashed(x):
    y = output_tensor((), "uint64")
    for i in range(len(x)):
        y[()] = (y[()] ^ x[i]) * 1099511628211
    return y


def test_a_kernel_may_need_an_input_without_a_sign(host):
    op, x = host.compile(hashed), np.uint8([1, 2])
    assert op(x) == ((1099511628211 ^ 2) * 1099511628211) % 2**64
    assert_refused(lambda: op(x.astype("int8")), "must be an integer")


@ophost.kernel
def narrow(x, how=0, gain=1):
    y = output_tensor(x.shape, "int64")
    last = x[0]
    for i in range(len(x)):
        if how == 0:
            last = i
        y[i] = i if how == 1 else x[i]
        y[i] += x[i] * gain + (x[i] + i if how == 2 else last)
    return y


def test_a_weak_integer_is_never_cut_to_a_narrow_type(target):
    op, x = target.compile(narrow), np.zeros(300, "uint8")
    for how in range(3):
        assert_same(op(x[:256], how=how), narrow(x[:256], how=how))
        with pytest.raises(ophost.OpFailed, match="does not fit uint8"):
            op(x, how=how)
    assert not op(x, how=3, gain=255).any()
    with pytest.raises(ophost.OpFailed, match="does not fit uint8"):
        op(x, how=3, gain=-1)


@ophost.kernel
def fallible(x, at, divisors, exponents, count=0, shift=0):
    y = output_tensor(at.shape, "int32")
    z = output_tensor((count,), x.dtype)
    for i in range(len(at)):
        assert at[i] != 13, "thirteen is unlucky"
        y[i] = x[at[i]]
        y[i] //= divisors[i]
        y[i] += 7 % (divisors[i] - 5)
        y[i] **= exponents[i]
    for i in range(count):
        z[i] = x[i + shift]
    return y, z


def line_of(text):
    return next(n for n, line in enumerate(linecache.getlines(__file__), 1) if text in line)


def test_a_failure_names_its_line_and_the_next_call_works(target):
    op, x = target.compile(fallible), np.arange(57, dtype="int32")

    def call(at=-57, divisor=-2, exponent=2, **attrs):
        inputs = np.ones((3, 300), "int32")
        inputs[:, 211] = at, divisor, exponent
        return op(x, *inputs, **attrs), fallible(x, *inputs, **attrs)

    for changes, error, text, words in [
        ({"at": 1234}, ophost.OpFailed, "= x[at[i]]", ["1234", "57"]),
        ({"at": -58}, ophost.OpFailed, "= x[at[i]]", ["-58", "57"]),
        ({"count": 1, "shift": 2**40}, ophost.OpFailed, "x[i + shift]", [str(2**40), "57"]),
        ({"count": 2, "shift": 2**63 - 1}, ophost.OpFailed, "x[i + shift]", ["57"]),
        ({"count": 50, "shift": 8}, ophost.OpFailed, "x[i + shift]", ["57"]),
        ({"count": 50, "shift": -58}, ophost.OpFailed, "x[i + shift]", ["-58", "57"]),
        ({"divisor": 0}, ophost.OpFailed, "//= divisors", ["zero"]),
        ({"divisor": 5}, ophost.OpFailed, "7 % (", ["zero"]),
        ({"exponent": -1}, ophost.OpFailed, "**= exponents", ["negative"]),
        ({"at": 13}, ophost.InvalidArgument, "assert at[i]", ["thirteen is unlucky"]),
    ]:
        with pytest.raises(error) as caught:
            call(**changes)
        for word in [str(line_of(text)), *words]:
            assert re.search(rf"(?<![\w-]){word}\b", str(caught.value)), changes
    # The second crosses from the end to the start, and the third reads nothing.
    for attrs in {"count": 50, "shift": 7}, {"count": 114, "shift": -57}, {"shift": 1000}:
        for actual, expected in zip(*call(**attrs), strict=True):
            assert_same(actual, expected)
    assert_refused(lambda: call(count=-1))


@ophost.kernel
def statistics(x, weights, labels):
    rows, columns = x.shape
    squashed = output_tensor(x.shape, x.dtype)
    running = output_tensor(x.shape, x.dtype)
    by_row = output_tensor((rows,), x.dtype)
    by_column = output_tensor((columns,), x.dtype)
    overall = output_tensor((2,), x.dtype)
    histogram = output_tensor((16,), "int32")
    for g in grid(x.shape):
        squashed[g] = tanh(x[g] * 2 - 1) * exp(-x[g])
    for i in parallel(rows):
        so_far = 0
        for j in parallel(columns):
            so_far += x[i, j]
            running[i, j] = so_far
    for i in range(rows):
        for j in range(columns):
            by_row[i] += x[i, j] * weights[j]
    for i in parallel(rows):
        for j in range(columns):
            by_column[j] += x[i, j]
    total = 0
    largest = -inf
    for i in range(rows):
        for j in range(columns):
            total += x[i, j]
            largest = max(largest, x[i, j])
    overall[0] = total
    overall[1] = largest
    for i in parallel(len(labels)):
        histogram[labels[i]] += 1
    return squashed, running, by_row, by_column, overall, histogram


def test_large_inputs_give_numpys_results(target):
    # The stand-in driver interprets each instruction.
    shape = (131, 259) if target.name == "cuda" and STANDIN else (1531, 2053)
    rng = np.random.default_rng(0)
    x = rng.integers(0, 5, shape).astype("float32")  # so that every sum is exact
    x[-1, -2] = 9
    weights = rng.integers(-3, 4, shape[1]).astype("float32")
    labels = rng.integers(-16, 16, x.size, "int32")
    squashed, *sums = target.compile(statistics)(x, weights, labels)
    np.testing.assert_allclose(squashed, np.tanh(x * 2 - 1) * np.exp(-x), rtol=7e-6)
    expected = [x.cumsum(1), x @ weights, x.sum(0), np.float32([x.sum(), 9])]
    expected.append(np.bincount(labels % 16).astype("int32"))
    for actual, values in zip(sums, expected, strict=True):
        np.testing.assert_array_equal(actual, values, strict=True)


@pytest.mark.parametrize("shape", [(1531, 2053), (3, 1_000_003), (500_009, 5)])
def test_threads_change_no_bit_of_a_sum(thread_daemons, shape):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=size).astype("float32") for size in (shape, shape[1])]
    inputs.append(rng.integers(0, 16, 1_000_000, "int32"))
    results = []
    for address in thread_daemons:
        with ophost.connect(address) as host:
            results.append(host.compile(statistics)(*inputs))
    for one, three in zip(*results, strict=True):
        assert_same(three, one)


def test_the_precise_mode_sums_in_the_order_written(thread_daemons):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(700, 1500)).astype("float32"), floats(1500) / 7
    with ophost.connect(thread_daemons[1]) as host:
        op = host.compile(statistics).using(precise=True)
        _, running, by_row, by_column, overall, _ = op(x, weights, np.int32([]))
    assert_same(running, x.cumsum(1))
    assert_same(by_row, (x * weights).cumsum(1)[:, -1])
    assert_same(by_column, x.cumsum(0)[-1])
    assert overall[0] == x.cumsum()[-1]
