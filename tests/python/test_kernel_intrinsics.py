"""Every intrinsic and operator at its edges, on each target, against plain Python."""

import itertools
import re

import numpy as np
import pytest

from kernel_support import as_tuple, differences, run_file
from random_expressions import COMPARISONS, DTYPES, FLOATS, INTEGERS

APPROXIMATED = [
    f"{f}(a)"
    for f in ["rsqrt", "exp", "expm1", "log", "tanh", "sigmoid", "erf", "sin", "cos", "tan", "atan"]
]
POWERS = ["atan2(a, b)", "power(a, b)", "a ** 3", "2 ** a"]
ON_ALL_NUMBERS = [f"{f}(a)" for f in ["-", "abs", "sign", "floor", "ceil", "trunc", "round"]]
ON_ALL_NUMBERS += ["isnan(a)", "isinf(a)", "isfinite(a)", "a + b", "a - b", "a * b"]
ON_ALL_NUMBERS += ["min(a, b)", "max(a, b)", "max(a, b, 2)", "not a", "a and b", "a or b"]
ON_ALL_NUMBERS += [f"a {operator} b" for operator in COMPARISONS]
QUOTIENTS = ["a // (b or 2)", "a % (b or 2)", "ceil_div(a, b or 2)", "a // 2", "a % 2", "a % 7"]


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [low, low + 1, -7, -2, -1, 0, 1, 2, 7, high // 2, high // 2 + 1, high - 1, high]
        return np.array([value for value in values if value >= low], dtype)
    limits = np.finfo(dtype)
    values = [0, limits.smallest_subnormal, limits.tiny, 1e-4, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 88.5]
    values += [np.nextafter(np.array(0.5, dtype), np.array(0, dtype)), 2.0**limits.nmant + 1]
    values += [6e4, limits.max, np.inf]
    return np.concatenate(
        [np.array(values, dtype), -np.array(values, dtype), [np.nan]], dtype=dtype
    )


def pairs(left, right):
    return [column.ravel() for column in np.meshgrid(edges(left), edges(right))]


def sweep(dtype):
    """Also beside the zeros and poles of the circular functions, and where exp ends."""
    rng = np.random.default_rng(0)
    sizes = [rng.uniform(0, 12, 300), 10 ** rng.uniform(-8, 10, 300), np.arange(1, 40) * np.pi / 2]
    sizes += [1 + rng.normal(0, 0.01, 40), [87, 88.7, 89, 103, 105, 708, 709.7, 710, 746, 1e22]]
    with np.errstate(over="ignore"):
        values = np.concatenate(sizes).astype(dtype)
    return np.concatenate([edges(dtype), values, -values])


class Table:
    """One kernel of many cases, since a build is slow. Each group has a loop of its own."""

    def __init__(self):
        self.groups = []

    def add(self, expressions, a, b, result, *, approximate=False):
        self.groups.append((expressions, a, b, result, approximate))

    def _source(self, one_loop):
        row = [x.dtype.name for _, a, b, _, _ in self.groups for x in (a, b)]
        row = [(dtype, "DefaultFormat") for dtype in row + [group[3] for group in self.groups]]
        numbers = range(len(self.groups))
        lines = ["import ophost", f"@ophost.kernel(reg_info={{'dtype_format': [{row}]}})"]
        lines += [f"def table({', '.join(f'xa{g}, xb{g}' for g in numbers)}):"]
        for g, (expressions, _, _, result, _) in enumerate(self.groups):
            lines += [f"  y{g} = output_tensor(({len(expressions)}, len(xa{g})), '{result}')"]
        if one_loop:
            lines += [f"  for i in range(max(0, {', '.join(f'len(xa{g})' for g in numbers)})):"]
        for g, (expressions, *_) in enumerate(self.groups):
            lines += [f"   if i < len(xa{g}):" if one_loop else f"  for i in range(len(xa{g})):"]
            for r, expression in enumerate(expressions):
                text = re.sub(r"\b[ab]\b", rf"x\g<0>{g}[i]", expression)
                lines += [f"    y{g}[{r}, i] = {text}"]
        return "\n".join([*lines, f"  return {', '.join(f'y{g}' for g in numbers)}", ""])

    def check(self, target, folder):
        # PoCL compiles for each launch, while the CPU's vector code needs simple loops.
        function = run_file(folder / "table.py", self._source(target.device != "cpu"))["table"]
        inputs = [x for _, a, b, _, _ in self.groups for x in (a, b)]
        results = (as_tuple(f(*inputs)) for f in (target.compile(function), function))
        faults = []
        for group, actual, expected in zip(self.groups, *results, strict=True):
            expressions, a, b, result, approximate = group
            wrong = differences(actual, expected, target.tolerance(result) if approximate else None)
            faults += [
                f"{expressions[r]} is {actual[r, i]!r}, expected {expected[r, i]!r}, "
                f"for a={a[i]!r} and b={b[i]!r}"
                for r in range(len(expressions))
                for i in np.flatnonzero(wrong[r])[:3]
            ]
        assert not faults, "\n".join(faults)


def test_approximations_keep_their_bounds(target, tmp_path):
    table = Table()
    for dtype in FLOATS:
        x, (a, b) = sweep(dtype), pairs(dtype, dtype)
        table.add(APPROXIMATED, x, x, dtype, approximate=True)
        a, b = np.concatenate([a, x]), np.concatenate([b, np.roll(x, 500)])
        table.add(POWERS, a, b, dtype, approximate=True)
    table.check(target, tmp_path)


@pytest.mark.filterwarnings("ignore:// or % by zero")
def test_floats_round_as_numpys(target, tmp_path):
    table = Table()
    for dtype in FLOATS:
        a, b = pairs(dtype, dtype)
        table.add([*ON_ALL_NUMBERS, "a / b", "sqrt(a)", "a * 0.1 + b", "a / 3"], a, b, dtype)
        table.add(["a // b", "a % b", "ceil_div(a, b)", "a // -2", "a % 2"], a, b, dtype)
    table.check(target, tmp_path)


def test_integers_wrap_and_round_down(target, tmp_path):
    table = Table()
    bits = ["~a", "a & b", "a | b", "a ^ b", "a ** (b & 63)", "power(a, 3)"]
    for dtype in INTEGERS:  # a wider result shows a value that has not wrapped
        table.add(ON_ALL_NUMBERS + bits + QUOTIENTS, *pairs(dtype, dtype), "int64")
    logic = ["a + b", "a * b", "a & b", "a | b", "a ^ b", "~a", "not a", "abs(a)", "min(a, b)"]
    table.add([*logic, "a > b", "a + 1", "a - 1"], *pairs("bool", "bool"), "int64")
    table.check(target, tmp_path)


def test_casts_and_stores_wrap_or_saturate(target, tmp_path):
    table = Table()
    limits = [2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0)]
    twice_rounded = [1 + 2.0**-11 + 2.0**-30, 65519.99, 65520]  # by way of float32
    for dtype in DTYPES:
        x = edges(dtype)
        if dtype in FLOATS:
            with np.errstate(over="ignore"):
                more = np.array(limits + twice_rounded).astype(dtype)
            x = np.concatenate([x, more, -more])
        elif dtype.endswith("64"):
            x = np.append(x, np.array(2**60 + 2**36 + 1, dtype))  # by way of float64
        table.add([f"{cast}(a)" for cast in INTEGERS], x, x, "int64")
        if dtype in FLOATS:
            table.add(["a"], x, x, {"float16": "bool", "float32": "uint8"}.get(dtype, "int32"))
        table.add([f"{cast}(a)" for cast in FLOATS] + ["sqrt(a)"], x, x, "float64")
        if len(table.groups) > 13:  # an op has at most 64 tensors
            table.check(target, tmp_path)
            table = Table()
    table.check(target, tmp_path)


def test_mixed_types_promote_as_numpys(target, tmp_path):
    table = Table()
    expressions = ["a + b", "a * b", "a / b", "min(a, b)", "a < b", "a == b", "a >= b", "a * 0.1"]
    mixes = [*itertools.product(["int8", "int64"], ["uint8", "uint32", "uint64", "float16"])]
    mixes += [("int16", "float16"), ("int32", "float32"), ("bool", "int8"), ("float16", "float32")]
    for left, right in mixes:
        table.add(expressions, *pairs(left, right), "float64")
    table.check(target, tmp_path)
