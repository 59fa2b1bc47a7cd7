"""Random expressions of a chosen dtype, whose value the language fixes to the last bit.

They keep clear of all in which plain Python differs from a compiled kernel: a weak integer fits
what it meets, a weak divisor is not zero, and the arms of a choice have one type.
"""

import functools
from dataclasses import dataclass, field

import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]

SMALL, WIDE, REAL = "small", "wide", "real"  # weak: from 0 to 127, of any sign, and a float
_SAMPLES = {SMALL: 1, WIDE: 1, REAL: 1.0}


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: str
    shape: tuple  # of extents, as text: "n", "n + 2", "n * m" or a number
    writable: bool = False
    holds: str = "any"  # or "tame", whole numbers from -4 to 4; or the extent that it indexes


@dataclass
class Scope:
    tensors: list
    scalars: list = field(default_factory=list)  # (text, dtype)
    variables: list = field(default_factory=list)  # (name, dtype), which may be assigned
    smalls: list = field(default_factory=list)
    indices: dict = field(default_factory=dict)  # by extent: texts that lie from 0 up to it
    loops: tuple = ()  # (index, the extent that bounds it)
    grids: tuple = ()  # (name, shape)
    in_helper: bool = False

    def inner(self, **changes):
        lists = {
            name: [*vars(self)[name]] for name in ("tensors", "scalars", "variables", "smalls")
        }
        indices = {extent: [*texts] for extent, texts in self.indices.items()}
        return Scope(**vars(self) | lists | {"indices": indices} | changes)

    def knowing(self, extent, *texts):
        scope = self.inner()
        scope.indices.setdefault(extent, []).extend(texts)
        return scope

    def reaches(self, extent):
        parts = [part for part in extent.replace("+", "*").split(" * ") if not part.isdigit()]
        return extent in self.indices or all(part in self.indices for part in parts)

    def reachable(self):
        return [t for t in self.tensors if all(map(self.reaches, t.shape))]


@functools.cache
def promoted(*types):
    return np.result_type(*(_SAMPLES.get(t, t) for t in types)).name


def _may_meet(left, right):
    if left in _SAMPLES and right in _SAMPLES:
        return False
    return WIDE not in (left, right) or {left, right} <= {WIDE, "int32", "int64", *FLOATS}


def cast(dtype, text):
    return f"({text} != 0)" if dtype == "bool" else f"{dtype}({text})"


def weak_cast(dtype, text):
    return cast(dtype, f"int64({text})" if dtype == "bool" else text)


class Expressions:
    def __init__(self, rng, palette):
        self.rng = rng
        self.palette = palette
        self.helpers = []  # (name, the parameters' dtypes, the result's)
        self.oddness = 0.0  # the share of indices that are more than a loop's variable
        self.fault = None  # "index" or "division", until it has been placed

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *options):
        return self.rng.choice(options)

    def recent(self, items):
        return items[-1 - min(int(self.rng.expovariate(0.6)), len(items) - 1)]

    def dtype(self):
        return self.rng.choice(self.palette)

    def number_dtype(self):
        return self.rng.choice([t for t in self.palette if t != "bool"])

    def integer_dtype(self):
        return self.rng.choice([t for t in self.palette if t in INTEGERS] or ["int32"])

    def _place(self, fault, scope):
        if self.fault != fault or scope.in_helper or not self.chance(0.25):
            return False
        self.fault = None
        return True

    def index(self, scope, extent):
        if extent not in scope.indices:
            return self._made_index(scope, extent)
        i = self.recent(scope.indices[extent])
        if self._place("index", scope):
            return self.pick(f"{i} + 1", f"2 * {i}", f"-{i} - 2", f"{i} + step")
        if not self.chance(self.oddness):
            return i
        e = extent if extent.isalnum() else f"({extent})"
        tables = [t for t in scope.tensors if t.holds == extent and t.shape[0] in scope.indices]
        if tables and self.chance(0.4):
            table = self.rng.choice(tables)
            return f"{table.name}[{self.recent(scope.indices[table.shape[0]])}]"
        if self.chance(0.1):
            return f"int64({self.of(scope, self.integer_dtype(), 0)}) % {e}"
        return self.pick(
            *(f"{e} - 1 - {i}", f"-1 - {i}", f"-{i}", f"{i} - {e}", f"{i} - 1", f"{i} // 2"),
            *(f"({i} + {self.small(scope)}) % {e}", f"({i} * 3 - 5) % {e}", f"{i} - {i} % 4"),
            *(f"min({i} + 1, {e} - 1)", f"max({i} - 2, 0)", f"int32({i})", "0", "-1"),
        )

    def _made_index(self, scope, extent):
        if extent.isdigit():
            size = int(extent)
            return self.pick(str(self.rng.randrange(-size, size)), f"{self.small(scope)} % {size}")
        first, operator, second = extent.split()
        i = self.recent(scope.indices[first])
        if operator == "+":
            return self.pick(i, f"{i} + 1", f"{i} + 2", f"{i} + {self.small(scope)} % 3")
        j = self.recent(scope.indices[second])
        if self.chance(self.oddness):
            return self.pick(f"{j} * {first} + {i}", f"{i} + {j}", f"{i} * {j}", f"{i} * {second}")
        return f"{i} * {second} + {j}"

    def element(self, scope, tensor):
        for name, shape in scope.grids:
            if shape == tensor.shape and not self.chance(self.oddness):
                return f"{tensor.name}[{name}]"
        return f"{tensor.name}[{', '.join(self.index(scope, e) for e in tensor.shape) or '()'}]"

    def guard(self, scope):
        """A condition, and the scope in which it holds, where another index is in range."""
        extent = self.pick("n", "m", "k")
        if not scope.loops:
            return f"{extent} > 1", scope.knowing(extent, "0", "1", f"({extent} - 2)")
        (i, own), (j, _) = self.recent(scope.loops), self.rng.choice(scope.loops)
        condition, extent, index = self.pick(
            (f"{i} + 1 < {own}", own, f"({i} + 1)"),
            (f"{i} != {own} - 1", own, f"({i} + 1)"),
            (f"{i} >= 2", own, f"({i} - 2)"),
            (f"{i} > 0", own, f"({i} - 1)"),
            (f"2 * {i} < {extent}", extent, f"(2 * {i})"),
            (f"not {i} >= {extent}", extent, i),
            (f"0 <= {i} - {j} + 1 < {extent}", extent, f"({i} - {j} + 1)"),
            (f"{i} + step <= {extent} - 1", extent, f"({i} + step)"),
        )
        return condition, scope.knowing(extent, index)

    def small(self, scope):
        if not scope.smalls or self.chance(0.35):
            return str(self.pick(0, 1, 2, 3, 5, 7, 100))
        a, b = self.recent(scope.smalls), self.rng.choice(scope.smalls)
        if self.chance(0.6):
            return a
        return self.pick(
            *(f"(({a} * {b} + 3) % 11)", f"(({a} - {b}) % 5)", f"({a} // 3)", f"({a} & 5)"),
            *(f"abs({a} - {b})", f"min({a}, {b})", f"ceil_div({a}, 4)", f"({a} if {a} & 1 else 2)"),
        )

    def wide(self, scope):
        a, b = self.small(scope), self.small(scope)
        return self.pick(
            *(f"({a} - {b})", f"({a} * {b} - 300)", f"(({a} - 9) // 4)", f"({a} % -3)", f"(~{a})"),
            *(f"({a} ** 2)", f"sign({a} - 3)", f"({a} ^ -{b})", f"(({a} > 2) + ({b} > 1))", "-1"),
        )

    def real(self, scope):
        if self.chance(0.6):
            return self.pick("0.5", "0.1", "(-2.5)", "3.0", "1e-3", "EPSILON", "1.0", "(-1.0)")
        a = self.small(scope)
        scale = "0.3" if scope.in_helper else "alpha"
        return self.pick(scale, f"({a} * {scale})", f"({a} / 3)", f"sqrt({a})", f"floor({a} / 2)")

    def of(self, scope, dtype, depth):
        if dtype in _SAMPLES:
            return getattr(self, dtype)(scope)
        if depth <= 0:
            return self._leaf(scope, dtype)
        depth -= 1 + self.chance(0.3)
        if self.chance(0.12):
            return self._choice(scope, dtype, depth)
        helpers = [helper for helper in self.helpers if helper[2] == dtype]
        if helpers and self.chance(0.15):
            return self.call(scope, self.rng.choice(helpers), depth)
        if dtype == "bool":
            return self._bool(scope, depth)
        if self.chance(0.1):
            return cast(dtype, self.of(scope, self.pick(*self.palette, WIDE, REAL), depth))
        return (self._float if dtype in FLOATS else self._integer)(scope, dtype, depth)

    def call(self, scope, helper, depth):
        name, dtypes, _ = helper
        arguments = [self.of(scope, dtype, depth) for dtype in dtypes]
        last = self.pick([], [self.small(scope)], [f"bias={self.small(scope)}"])
        return f"{name}({', '.join(arguments + last)})"

    def _leaf(self, scope, dtype):
        sources = [(t, t.dtype) for t in scope.reachable() if t.shape or self.chance(0.3)]
        sources += scope.scalars + scope.variables
        exact = [source for source in sources if source[1] == dtype]
        if not sources:
            return weak_cast(dtype, self.wide(scope))
        source, own = self.recent(exact if exact and self.chance(0.85) else sources)
        if self.chance(0.4):
            source, own = self.rng.choice(exact or sources)
        text = source if isinstance(source, str) else self.element(scope, source)
        return text if own == dtype else cast(dtype, text)

    def _choice(self, scope, dtype, depth):
        if scope.in_helper or self.chance(0.5):
            condition, inner = self.condition(scope, depth), scope
        else:
            condition, inner = self.guard(scope)
        first, second = self.of(inner, dtype, depth), self.of(scope, dtype, depth)
        if dtype != "bool" and self.chance(0.3):
            return f"{dtype}({first} if {condition} else {self.small(scope)})"
        if self.chance(0.15):
            return f"({self.of(scope, dtype, depth)} {self.pick('and', 'or')} {second})"
        return f"({first} if {condition} else {second})"

    def operands(self, scope, dtype, depth):
        """Two expressions, of any types that promote to `dtype`."""
        types = [*dict.fromkeys([*self.palette, dtype]), *_SAMPLES]
        pairs = [
            (a, b) for a in types for b in types if _may_meet(a, b) and promoted(a, b) == dtype
        ]
        left, right = (dtype, dtype) if self.chance(0.4) else self.rng.choice(pairs)
        return self.of(scope, left, depth), self.of(scope, right, depth)

    def divisor(self, scope, dtype, depth):
        text = self.of(scope, dtype, depth)
        if self._place("division", scope):
            return text
        constants = (2, 3, 7, 16) if dtype[0] == "u" else (2, 3, 8, -1, -2, -7)
        return self.pick(f"({text} | 1)", f"({text} or {dtype}(5))", str(self.pick(*constants)))

    def _integer(self, scope, dtype, depth):
        kind = self.rng.random()
        if kind < 0.7:
            a, b = self.operands(scope, dtype, depth)
            if kind < 0.1:
                return f"{self.pick('min', 'max')}({a}, {b})"
            return f"({a} {self.pick(*'+++--**&|^')} {b})"
        a = self.of(scope, dtype, depth)
        if kind < 0.85:
            b = self.divisor(scope, dtype, depth)
            return self.pick(f"({a} // {b})", f"({a} % {b})", f"ceil_div({a}, {b})")
        if kind < 0.9:
            b = self.pick("0", "2", "3", f"({self.of(scope, dtype, 0)} & 7)")
            return self.pick(f"(({a}) ** {b})", f"power({a}, {b})")
        return self.pick("-", "~", "abs", "sign", self.pick("floor", "round", "ceil")) + f"({a})"

    def _float(self, scope, dtype, depth):
        kind = self.rng.random()
        if kind < 0.72:
            a, b = self.operands(scope, dtype, depth)
            if kind < 0.12:
                more = f", {self.real(scope)}" * self.chance(0.2)
                return f"{self.pick('min', 'max')}({a}, {b}{more})"
            return f"({a} {self.pick(*'+++--***/')} {b})"
        if kind < 0.76 and dtype == "float64":
            a, b = (self.of(scope, self.integer_dtype(), depth) for _ in range(2))
            return f"({a} / {b})"
        a = self.of(scope, dtype, depth)
        if kind < 0.82:
            b = self.pick("2", "0.75", "-3", "-0.1", f"({self.of(scope, dtype, 0)} or {dtype}(1))")
            return self.pick(f"({a} // {b})", f"({a} % {b})", f"ceil_div({a}, {b})")
        if kind < 0.87:
            return f"sqrt(abs({a}))"
        return self.pick("-", "abs", "sign", "floor", "ceil", "trunc", "round") + f"({a})"

    def _bool(self, scope, depth):
        kind = self.rng.random()
        if kind < 0.7:
            left = self.dtype()
            right = self.pick(left, self.dtype(), *(t for t in _SAMPLES if _may_meet(left, t)))
            a, b = self.of(scope, left, depth), self.of(scope, right, depth)
            return f"({a} {self.pick(*COMPARISONS)} {b})"
        if kind < 0.78:
            test = self.pick("isnan", "isinf", "isfinite")
            return f"{test}({self.of(scope, self.number_dtype(), depth)})"
        a, b = self.of(scope, "bool", depth), self.of(scope, "bool", depth)
        return self.pick(f"(~{a})", *(f"({a} {operator} {b})" for operator in "&|^+*"))

    def condition(self, scope, depth):
        """Anything with a truth, whose type does not matter."""
        kind = self.rng.random()
        if kind < 0.45:
            return self._bool(scope, depth)
        if kind < 0.55:
            return self.pick(f"{self.small(scope)} % 3", f"{self.wide(scope)} < 2")
        if kind < 0.65:
            value = self.of(scope, self.number_dtype(), depth)
            return self.pick(value, f"(not {value})", f"0 < {value} <= 5")
        if kind < 0.8 and not scope.in_helper:
            guard, inner = self.pick(self.guard(scope), ("flag", scope))
            test = self._bool(inner, depth)
            return self.pick(f"({guard} and {test})", f"(not ({guard}) or {test})")
        a, b = self.condition(scope, depth - 1), self.condition(scope, depth - 1)
        return f"({a} {self.pick('and', 'or')} {b})"

    def tame(self, scope, dtype):
        """A whole number from -8 to 8 that is never -0.0, so that any order sums them alike."""
        tensors = [t for t in scope.reachable() if t.holds == "tame" and t.dtype == dtype]
        if tensors and self.chance(0.75):
            a, b = (self.element(scope, self.rng.choice(tensors)) for _ in range(2))
            return self.pick(a, a, f"({a} - {b})", f"abs({a})", f"({a} if {b} > 0 else {b})")
        return f"({dtype}({self.of(scope, self.integer_dtype(), 1)} % 7) - 3)"
