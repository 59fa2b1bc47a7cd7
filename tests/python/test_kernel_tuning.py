"""The loops that the compiler rearranges most, at awkward sizes and in each form of vector code."""

import platform

import numpy as np
import pytest

import ophost
from kernel_support import Target, assert_agrees

COMPILERS = ["cc", "clang"]
if platform.machine() == "x86_64":
    COMPILERS += ["cc -mno-avx512f", "cc -mno-avx"]


@pytest.fixture(scope="module", params=COMPILERS)
def built_with(request, _own_environment, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", request.param)
        with ophost.connect(plugins=tmp_path_factory.mktemp("no_plugins"), threads=3) as host:
            yield Target(host, "cpu")


@ophost.kernel
def products(a, b, c):
    n, k = a.shape
    plain = output_tensor((n, b.shape[1]), a.dtype)
    transposed = output_tensor((n, len(c)), a.dtype)
    running = output_tensor(a.shape, a.dtype)
    centred = output_tensor(a.shape, a.dtype)
    for i in range(n):
        for j in range(b.shape[1]):
            for p in range(k):
                plain[i, j] += a[i, p] * b[p, j]
    for i in range(n):
        for j in range(len(c)):
            for p in range(k):
                transposed[i, j] += a[i, p] * c[j, p]
    for i in range(n):
        so_far = 0
        for p in range(k):
            so_far += a[i, p]
            running[i, p] = so_far
    for i in range(n):
        least = a[i, 0]
        for p in range(k):
            least = min(least, a[i, p])
        for p in range(k):
            centred[i, p] = a[i, p] - least
    return plain, transposed, running, centred


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_woven_rows_give_numpys_results(built_with, dtype):
    op, rng = built_with.compile(products), np.random.default_rng(0)
    for n, m, k in (1, 1, 1), (3, 0, 5), (4, 16, 16), (7, 33, 65), (203, 131, 259), (4099, 3, 70):
        a, b = (rng.integers(-9, 10, shape).astype(dtype) for shape in ((n, k), (k, m)))
        expected = a @ b, a @ b, a.cumsum(1), a - a.min(1, keepdims=True)
        for actual, values in zip(op(a, b, b.T), expected, strict=True):
            np.testing.assert_array_equal(actual, values, strict=True)


@ophost.kernel
def mixed(x, at):
    curves = output_tensor((4, len(x)), x.dtype)
    exact = output_tensor((3, len(x)), x.dtype)
    for i in range(len(x)):
        curves[0, i] = exp(x[i])
        curves[1, i] = tanh(x[i])
        curves[2, i] = log(abs(x[i]) + 2)
        curves[3, i] = erf(x[i])
    for i in range(len(x)):
        exact[0, i] = sqrt(abs(x[i])) + round(x[i]) - floor(x[i] / 3)
        if x[i] > 0:
            exact[1, i] = x[len(x) - 1 - i]
        exact[2, i] = x[i // 2] * int8(at[i])
    return curves, exact


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_vector_code_gives_pythons_results(built_with, dtype):
    rng = np.random.default_rng(0)
    x, at = rng.normal(0, 3, 211).astype(dtype), rng.integers(0, 300, 211, "int32")
    actual, expected = built_with.compile(mixed)(x, at), mixed(x, at)
    assert_agrees(actual[0], expected[0], built_with.tolerance(dtype))
    assert_agrees(actual[1], expected[1])


@ophost.kernel
def merged(a, b):
    counts = output_tensor((5,), "int64")
    p, q, same, odd, other = 0, 0, 0, 0, 0
    for _ in range(len(a) + len(b)):
        if p < len(a) and q < len(b):
            if a[p] < b[q]:
                p += 1
            elif a[p] > b[q]:
                q += 1
                other -= 3
            else:
                same += 1
                p += 1
                q += 1
    for i in range(len(a)):
        if a[i] > 40:
            odd += 1
            odd += 1
        elif a[i] > 20:
            odd += 1
            other += 2
        elif a[i] != a[i]:
            pass
        else:
            odd += 1
            other -= 7
    counts[0], counts[1], counts[2], counts[3], counts[4] = p, q, same, odd, other
    return counts


def test_counters_move_as_their_branches_say(target):
    op, rng = target.compile(merged), np.random.default_rng(0)
    for size in 0, 1, 50, 300:
        a, b = np.sort(rng.integers(0, 60, (2, size))).astype("float32")
        a[3::17] = np.nan
        assert_agrees(op(a, b), merged(a, b))
