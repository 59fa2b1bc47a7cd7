"""A seeded generator of kernels. `python random_kernels.py SEED` prints one.

Their results can be compared bit for bit. Only the precise mode fixes the order of a sum, so in a
kernel that is not `ordered`, a float is accumulated only from small whole numbers. An approximated
function goes straight to an output of its own, which nothing reads.
"""

import itertools
import random
import re
import sys

from random_expressions import DTYPES, FLOATS, INTEGERS, Expressions, Scope, Tensor, cast, weak_cast
from random_inputs import most_trips

MAX_TRIPS = 2500  # of a nest, at any of SIZES
APPROXIMATED = [
    "rsqrt",
    "exp",
    "expm1",
    "log",
    "tanh",
    "sigmoid",
    "erf",
    "sin",
    "cos",
    "tan",
    "atan",
]
SHAPES = [("n",), ("m",), ("k",), ("n", "m"), ("m", "n"), ("m", "k"), ("n", "m", "k")]
SHAPES += [("n + 2",), ("n * m",), ("n", "4"), ("n", "m + 2"), ()]


def indented(lines):
    return [f"    {line}" for line in lines]


def shape_text(shape):
    return f"({', '.join(shape)}{',' * (len(shape) == 1)})"


class RandomKernel(Expressions):
    """`source` defines the kernel `name`, which takes `inputs` and returns `returned`."""

    def __init__(self, seed):
        rng = random.Random(seed)
        common = rng.choices(["float32", "float64", "int32", "int64"], [5, 1, 2, 1])
        super().__init__(rng, [*dict.fromkeys(common + rng.sample(DTYPES, rng.randrange(4)))])
        self.seed, self.name = seed, f"random_{seed}"
        self.ordered = self.chance(0.25)
        self.inputs, self.outputs, self.approximate = [], [], []
        self._counter = itertools.count()
        self.nests, self._definitions, self._declarations = [], [], []
        self.source = self._module()

    def _fresh(self, stem):
        return f"{stem}{next(self._counter)}"

    def _input(self, dtype, shape, **options):
        self.inputs.append(Tensor(self._fresh("x"), dtype, shape, **options))

    def _module(self):
        self._input(self.palette[0], ("n", "m"))
        self._input(self.dtype(), ("k",))
        for shape in [("n",), ("m",), *self.rng.sample(SHAPES, 3)]:
            self._input(self.dtype(), shape, writable=self.chance(0.3))
        for dtype in (t for t in self.palette if t in FLOATS):
            for shape in ("n", "m"), self.pick(("n",), ("m",), ("m", "k")):
                self._input(dtype, shape, holds="tame")
        for extent in self.rng.sample("nmk", 2):
            shape = (self.pick(extent, "n"),)
            self._input(self.pick("int8", "int32", "int64", "uint16"), shape, holds=extent)
        for _ in range(self.rng.randrange(3)):
            self._scalar_helper()

        scope = Scope([*self.inputs], smalls=["step", "n", "m", "k"])
        body = ["n, m = x0.shape", self.pick("k = len(x1)", "k = x1.shape[0]", "k = x1.shape[-1]")]
        faulty_block = self.rng.randrange(20)
        for block in range(4):
            self.oddness = self.pick(0, 0, 0.15, 0.5)
            self.fault = self.pick("index", "index", "division") if block == faulty_block else None
            n_outputs = len(self.outputs)
            lines = self._block(scope)
            body += [*self._declarations, *lines]
            self._declarations.clear()
            made = [t for t in self.outputs[n_outputs:] if t not in self.approximate]
            scope.tensors = [*(t for t in made if t not in scope.tensors), *scope.tensors]
        return self._frame(body)

    def _frame(self, body):
        text = "\n".join(body)
        self.inputs = self.inputs[:2] + [
            t for t in self.inputs[2:] if re.search(rf"{t.name}\b", text)
        ]
        self.returned = self.outputs + [t for t in self.inputs if t.writable and self.chance(0.6)]
        self.rng.shuffle(self.returned)
        row = [(t.dtype, "DefaultFormat") for t in self.inputs + self.returned]
        decorator = self.pick("", *[f"(reg_info={{'dtype_format': [{row}]}})"] * 3)
        parameters = ", ".join(t.name for t in self.inputs)
        lines = ["import ophost", "", "EPSILON = 0.015", "", *self._definitions]
        lines += [f"@ophost.kernel{decorator}"]
        lines += [f"def {self.name}({parameters}, alpha=1.5, step=2, flag=True):", *indented(body)]
        return "\n".join([*lines, f"    return {', '.join(t.name for t in self.returned)}", ""])

    def _define(self, name, parameters, body):
        self._definitions += [f"def {name}({', '.join(parameters)}):", *indented(body), ""]

    def _scalar_helper(self):
        name, result = self._fresh("helper"), self.dtype()
        parameters = [(letter, self.dtype()) for letter in "pq"[: self.pick(1, 2)]]
        scope = Scope([], scalars=[*parameters], smalls=["bias"], in_helper=True)
        body = []
        for _ in range(self.pick(1, 2)):
            body += [f"if {self.condition(scope, 0)}:", f"    return {self.of(scope, result, 1)}"]
            if self.chance(0.5):  # the caller's variable must not change with it
                body += [f"p = {self.of(scope, parameters[0][1], 1)}"]
        body += [f"return {self.of(scope, result, 2)}"]
        self._define(name, [*(letter for letter, _ in parameters), "bias=2"], body)
        self.helpers.append((name, [dtype for _, dtype in parameters], result))

    def _output(self, dtype, shape):
        tensor = Tensor(self._fresh("y"), dtype, tuple(shape))
        self.outputs.append(tensor)
        like = [t for t in self.inputs if t.shape == tensor.shape and t.dtype == dtype]
        arguments = f'{shape_text(shape)}, "{dtype}"'
        if like and self.chance(0.5):
            arguments = f"{like[0].name}.shape, {like[0].name}.dtype"
        self._declarations.append(f"{tensor.name} = output_tensor({arguments})")
        return tensor

    def _shape_for(self, scope):
        """Mostly one element for each iteration, so that no store hides another."""
        shape = [extent for _, extent in scope.loops]
        if len(shape) > 1 and self.chance(0.15):
            self.rng.shuffle(shape)
        if shape and self.chance(0.12):
            shape.pop(self.rng.randrange(len(shape)))
        if shape[-2:] == ["n", "m"] and self.chance(0.2):
            shape[-2:] = ["n * m"]
        if shape and shape[-1] in "nm" and self.chance(0.1):
            shape[-1] += " + 2"
        return shape

    def _keep(self, scope, text, dtype):
        """Stores a value in a new output."""
        tensor = self._output(self.dtype() if self.chance(0.15) else dtype, self._shape_for(scope))
        return [f"{self._own_element(scope, tensor)} = {text}"]

    def _own_element(self, scope, tensor):
        if tensor.shape != tuple(e for _, e in scope.loops) or self.chance(self.oddness / 2):
            return self.element(scope, tensor)
        if scope.grids and scope.grids[-1][1] == tensor.shape:
            return f"{tensor.name}[{scope.grids[-1][0]}]"
        return f"{tensor.name}[{', '.join(i for i, _ in scope.loops) or '()'}]"

    # Loops

    def _extent_within(self, scope):
        outer = [extent for _, extent in scope.loops]
        fitting = [e for e in "nnmmk" if most_trips([*outer, e]) <= MAX_TRIPS and len(outer) < 3]
        unused = [e for e in fitting if e not in outer]
        if unused and self.chance(0.8):
            return self.pick(unused[0], self.rng.choice(unused))
        return self.rng.choice(fitting) if fitting else None

    def _range(self, scope, e, i):
        """The arguments, and the other indices that they keep in range."""
        if self.chance(0.55):
            return e, []
        outer = self.recent(scope.loops)[0] if scope.loops else "step"
        value = f"int64({self.of(scope, self.integer_dtype(), 0)})"
        return self.pick(
            (f"1, {e}", [f"({i} - 1)"]),
            (f"{e} - 1", [f"({i} + 1)"]),
            (f"1, {e} - 1", [f"({i} - 1)", f"({i} + 1)"]),
            (f"{e} // 2", [f"(2 * {i})", f"(2 * {i} + 1)"]),
            (f"{e} - step", [f"({i} + step)"]),
            (f"0, {e}, {self.pick(2, 3, 'step')}", []),
            (f"{e} - 1, -1, -1", []),
            (f"{e} - 1, 0, {self.pick(-1, -2, '-step')}", [f"({i} - 1)"]),
            (f"min({outer} + 1, {e})", []),
            (f"{outer}, {e}", [f"({i} - {outer})"]),
            (f"{value} % ({e} + 1)", []),
            (f"{value} % 4, {e}", []),
        )

    def _loop(self, scope, make_body, extent=None):
        extent = extent or self._extent_within(scope)
        if not extent:
            return make_body(scope.inner())
        name = f"{'ijl'[len(scope.loops)]}"  # used again by later loops
        loops, others, grids = [(name, extent)], [], scope.grids
        second = self._extent_within(scope.inner(loops=(*scope.loops, *loops)))
        if second and self.chance(0.12):
            name, shape = f"g{len(scope.loops)}", (extent, second)
            loops = [(f"{name}[0]", extent), (f"{name}[{self.pick(1, -1)}]", second)]
            like = [f"{t.name}.shape" for t in self.inputs if t.shape == shape]
            heads = [f"for {name} in grid({self.pick(shape_text(shape), *like)}):"]
            grids = (*grids, (name, shape))
        elif self.chance(0.05):
            heads = [f"for {name}_tile in range(0, {extent}, 8):"]
            heads += [f"for {name} in range({name}_tile, min({name}_tile + 8, {extent})):"]
        else:
            arguments, others = self._range(scope, extent, name)
            word = self.pick(*["range"] * 4, "serial", "parallel", "vectorize", "reduce")
            heads = [f"for {name} in {word}({arguments}):"]
        inner = scope.knowing(extent, *others).inner(loops=(*scope.loops, *loops), grids=grids)
        for index, bound in loops:
            inner.indices.setdefault(bound, []).append(index)
            inner.smalls.append(index)
        self.nests.append([bound for _, bound in inner.loops])
        lines = make_body(inner)
        for head in reversed(heads):
            lines = [head, *indented(lines)]
        return lines

    def _nest(self, scope, make_body):
        if self.chance(0.35):
            return self._loop(scope, lambda inner: self._loop(inner, make_body))
        return self._loop(scope, make_body)

    # Statements

    def _block(self, scope):
        if self.chance(0.3):
            return self.pick(self._reduction, self._recurrence, self._accumulation)(scope, 1)
        return self._nest(scope, lambda inner: self._body(inner, 1))

    def _body(self, scope, depth):
        simple = [self._store, self._store, self._local, self._change, self._approximation]
        nested = [self._branch, self._branch, self._reduction, self._reduction, self._recurrence]
        nested += [self._accumulation, self._scratch, self._inner_loop, self._tensor_helpers]
        lines = []
        for _ in range(self.pick(1, 1, 2)):
            is_nested = depth > 0 and self.chance(0.65)
            lines += self.rng.choice(nested if is_nested else simple)(scope, depth - 1)
        return ['with attr("hint", 1):', *indented(lines)] if self.chance(0.04) else lines

    def _inner_loop(self, scope, depth):
        return self._loop(scope, lambda inner: self._body(inner, depth + self.chance(0.3)))

    def _store(self, scope, depth):
        dtype = self.dtype()
        return self._keep(scope, self.of(scope, dtype, 3), dtype)

    def _local(self, scope, depth):
        name, dtype = self._fresh("v"), self.dtype()
        lines = [f"{name} = {self.of(scope, dtype, 2)}"]
        scope.variables.append((name, dtype))
        return lines + self._store(scope, depth)

    def _approximation(self, scope, depth):
        dtype = self.rng.choice([t for t in self.palette if t in FLOATS] or FLOATS)
        a, b = self.of(scope, dtype, 1), self.of(scope, dtype, 0)
        calls = [f"{name}({a})" for name in APPROXIMATED]
        value = self.pick(*calls, f"atan2({a}, {b})", f"abs({a}) ** {b}", f"({a}) ** 2")
        self.approximate.append(self._output(dtype, self._shape_for(scope)))
        return [f"{self._own_element(scope, self.approximate[-1])} = {value}"]

    def _update(self, scope, target, dtype):
        """Any change to a scalar or an element, from its own value or not."""
        is_element = "[" in target
        if dtype == "bool":
            return [f"{target} {self.pick('=', '|=', '&=', '^=')} {self.of(scope, dtype, 1)}"]
        if dtype in INTEGERS:
            if self.chance(0.1):
                return [f"{target} {self.pick('//=', '%=')} {self.divisor(scope, dtype, 0)}"]
            if is_element and self.ordered and self.chance(0.2):  # cut and limited at each step
                return [f"{target} += {self.of(scope, 'float32', 1)}"]
            value = self.of(scope, dtype, 2)
            forms = [f"{operator}= {value}" for operator in ("", "+", "+", "-", "^", "|")]
            forms += [f"= {target} * 3 + {value}", f"= {value} - {target}", f"*= {value} | 1"]
            return [f"{target} {self.pick(*forms, f'= max({target}, {value})')}"]
        value = self.of(scope, self.number_dtype() if is_element else dtype, 2)
        if not self.ordered:  # none of these is a sum, a product, min or max
            forms = (f"({target} + {value}) / 3", f"{value} / (abs({target}) + 1)")
            return [f"{target} = {self.pick(*forms)}"]
        forms = [f"{operator}= {value}" for operator in ("", "+", "+", "+", "-", "*", "/")]
        forms += [
            f"= {f}({a}, {b})"
            for f in ("min", "max")
            for a, b in [(target, value), (value, target)]
        ]
        return [f"{target} {self.pick(*forms, f'= {target} * 0.9 + {value}')}"]

    def _change(self, scope, depth):
        tensors = [t for t in scope.reachable() if t.writable]
        if scope.variables and (not tensors or self.chance(0.4)):
            name, dtype = self.recent(scope.variables)
            return self._update(scope, name, dtype) + self._keep(scope, name, dtype)
        if not tensors:
            return self._store(scope, depth)
        tensor = self.recent(tensors)
        scope = scope.inner(tensors=[*scope.tensors, tensor])
        return self._update(scope, self.element(scope, tensor), tensor.dtype)

    def _branch(self, scope, depth):
        name, dtype = self._fresh("v"), self.dtype()
        words = self.pick(["if"], ["if"], ["if", "else"], ["if", "elif"], ["if", "elif", "else"])
        lines = []
        for word in words:
            test, inner = self.guard(scope)
            if word == "else" or self.chance(0.6):
                test, inner = self.condition(scope, 1), scope.inner()
            body = self._body(inner, depth) if word == "if" else self._change(inner, depth)
            if "else" in words:
                body.append(f"{name} = {self.of(inner, dtype, 1)}")
            lines += ["else:" if word == "else" else f"{word} {test}:", *indented(body)]
        return lines + (self._keep(scope, name, dtype) if "else" in words else [])

    def _fold(self, scope, target, dtype, operator):
        """One step of a reduction, whose order cannot show unless the mode fixes it."""
        if dtype in FLOATS and not self.ordered:
            term = self.tame(scope, dtype)
            if operator == "*":
                term = f"({dtype}(-1) if {term} < 0 else {dtype}(1))"
            elif operator in "+-" and dtype == "float16":  # which counts only as far as 2048
                term = f"sign({term})"
                if most_trips([extent for _, extent in scope.loops]) > 2000:
                    term = f"({term} if {scope.loops[-1][0]} % 2 else {dtype}(0))"
            elif operator in "+-" and self.chance(0.5):
                term = f"{term} * {self.tame(scope, dtype)}"
        else:
            term = self.of(scope, dtype, 2)
            term = f"({term} | 1)" if operator == "*" and dtype in INTEGERS else term
        if operator in ("min", "max"):
            sign = "<" if operator == "min" else ">"
            lines = self.pick(
                [f"{target} = {operator}({target}, {term})"],
                [f"{target} = {operator}({term}, {target})"],
                [f"if {term} {sign} {target}:", f"    {target} = {term}"],
            )
        else:
            forms = [f"{operator}= {term}"] * 2 + [f"= {target} {operator} {term}"]
            forms += [f"= {term} {operator} {target}"] * (operator != "-")
            lines = [f"{target} {self.pick(*forms)}"]
        return [f"if {self.condition(scope, 0)}:", *indented(lines)] if self.chance(0.2) else lines

    def _operator(self, dtype):
        if dtype == "bool":
            return self.pick(*"|&^+")
        return self.pick(*"++++-*", "min", "max", *("^|&" if dtype in INTEGERS else ""))

    def _reduction(self, scope, depth):
        folds, lines = [], []
        for _ in range(self.pick(1, 1, 2)):
            name, dtype = self._fresh("s"), self.dtype()
            operator = self._operator(dtype)
            start = {"*": "1", "&": "127", "min": "100"}.get(operator, self.pick("0", "0", "3"))
            if dtype in FLOATS and operator in ("min", "max") and self.chance(0.5):
                start = "inf" if operator == "min" else "-inf"
            is_weak = dtype != "bool" and self.chance(0.5)
            lines.append(f"{name} = {start if is_weak else weak_cast(dtype, start)}")
            # In plain Python, it stays weak until a term has reached it.
            folds.append((name, dtype, operator, cast(dtype, name) if is_weak else name))

        def body(inner):
            steps = [line for fold in folds for line in self._fold(inner, *fold[:3])]
            if self.chance(0.2):  # a running value, which makes it no reduction
                steps += self._keep(inner, folds[0][3], folds[0][1])
            return steps + (self._body(inner, depth) if self.chance(0.2) else [])

        lines += self._nest(scope, body)
        for _, dtype, _, value in folds:
            lines += self._keep(scope, value, dtype)
            scope.scalars.append((value, dtype))
        return lines + (self._inner_loop(scope, 0) if self.chance(0.3) else [])

    def _accumulation(self, scope, depth):
        """A reduction into elements, such as sums of rows or of columns, or a histogram."""

        def body(inner):
            dtype, shape = self.dtype(), [extent for _, extent in inner.loops]
            if shape and self.chance(0.85):
                shape.pop(self.rng.randrange(len(shape)))
            tensor = self._output(dtype, shape if shape or self.chance(0.5) else ["4"])
            operator = self._operator(dtype).replace("*", "+").replace("&", "^")  # it starts as 0
            return self._fold(inner, self.element(inner, tensor), dtype, operator)

        return self._nest(scope, body)

    def _recurrence(self, scope, depth):
        """Iterations that depend on one another, through two scalars or through a tensor."""
        dtype = self.number_dtype()
        if self.chance(0.6):
            return self._nest(scope, lambda inner: self._sweep(inner, dtype))
        a, b = self._fresh("v"), self._fresh("v")
        lines = [f"{name} = {self.of(scope, dtype, 0)}" for name in (a, b)]
        scope.variables += [(a, dtype), (b, dtype)]

        def body(inner):
            steps = [self._keep(inner, a, dtype), self._update(inner, b, dtype)]
            steps += [self.pick([f"{a}, {b} = {b}, {a}"], [f"{a} = {b}"])]
            self.rng.shuffle(steps)
            return [line for step in steps for line in step]

        return lines + self._loop(scope, body) + self._keep(scope, b, dtype)

    def _sweep(self, scope, dtype):
        shape = tuple(extent for _, extent in scope.loops)
        given = [t for t in scope.tensors if t.writable and t.shape == shape and t.dtype != "bool"]
        tensor = given[0] if given else self._output(dtype, shape)
        here = [i for i, _ in scope.loops]
        there = [
            self.pick(i, i, f"{i} - 1", f"({i} + 1) % {e}", f"max({i} - {self.pick(1, 4, 9)}, 0)")
            for i, e in scope.loops
        ]
        target, source = (f"{tensor.name}[{', '.join(at) or '()'}]" for at in (here, there))
        if self.chance(0.25):
            target, source = source, target
        value = f"{source} + {self.of(scope, tensor.dtype, 1)}"
        is_exact = self.ordered or tensor.dtype in INTEGERS
        return [f"{target} = {value if is_exact else f'({value}) / 3'}"]

    def _scratch(self, scope, depth):
        extent = self._extent_within(scope)
        if not extent:
            return self._store(scope, depth)
        tensor = Tensor(self._fresh("t"), self.dtype(), (extent,), writable=True)
        place = self.pick("", ', "local"')
        declaration = f'{tensor.name} = allocate(({extent},), "{tensor.dtype}"{place})'
        lines = [declaration]
        if self.chance(0.3):  # one for all iterations, so each sees what the last has left
            self._declarations.append(lines.pop())
        scope.tensors.append(tensor)

        def fill(inner):
            return self._update(inner, self.element(inner, tensor), tensor.dtype)

        def read(inner):
            return self._keep(inner, self.element(inner, tensor), tensor.dtype)

        lines += self._loop(scope, fill, extent) + self._loop(scope, read, extent)
        if self.chance(0.2):
            at = declaration in lines
            lines[at:] = [f"with block_realize({tensor.name}):", *indented(lines[at:])]
        return lines

    def _tensor_helpers(self, scope, depth):
        """One that loops over a tensor and returns a pair, and one that writes and may leave."""
        vector = self.rng.choice([t for t in self.inputs if t.shape in (("n",), ("m",), ("k",))])
        scan, put, a, b = map(self._fresh, ("scan", "put", "v", "v"))
        body = ["count = 0", "last = -1", "for i in range(len(t)):", "    if t[i] > limit:"]
        body += ["        count += 1", "        last = i", "return int32(count), int32(last)"]
        self._define(scan, ["t", "limit"], body)
        self.nests.append([*(extent for _, extent in scope.loops), *vector.shape])
        limit = self.of(scope, self.number_dtype(), 0)
        lines = [f"{a}, {b} = {scan}({vector.name}, {limit})"]
        scope.variables += [(a, "int32"), (b, "int32")]
        tensor = self._output("int32", [extent for _, extent in scope.loops])
        at = [f"at{axis}" for axis in range(len(tensor.shape))]
        store = f"t[{', '.join(at) or '()'}] += value"
        self._define(put, ["t", *at, "value"], ["if value % 5 == 0:", "    return", store])
        indices = [self.index(scope, extent) for extent in tensor.shape]
        return [*lines, f"{put}({', '.join([tensor.name, *indices, f'{a} * 100 + {b}'])})"]


if __name__ == "__main__":
    print(RandomKernel(int(sys.argv[1])).source)
