"""Every gradient, against finite differences and against PyTorch."""

import numpy as np
import pytest
import torch

import ophost
from ophost import graph
from random_graphs import running
from support import assert_refused, assert_same, floats

UNARY = [
    "neg",
    "abs",
    "sqrt",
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
    "floor",
    "ceil",
]
CASES = {name: lambda m, a, b, name=name: getattr(m, name)(a) for name in UNARY}
CASES |= {
    name: lambda m, a, b, name=name: getattr(m, name)(a, b)
    for name in ["add", "sub", "mul", "div", "maximum", "minimum", "atan2"]
}
CASES |= {
    "mod": lambda m, a, b: a % b + a // 0.25 if m is graph else a % b + a.detach() // 0.25,
    "power": lambda m, a, b: a**b + a**2 + a**3 + a**0.5 + 2**b + a**-1,
    "where": lambda m, a, b: m.where(a > b, a * a, b),
    "sum": lambda m, a, b: a.sum(0) * b + a.sum(),
    "mean": lambda m, a, b: (a * b).mean(1),
    "max": lambda m, a, b: (a.max(1), b.min()) if m is graph else (a.amax(1), b.min()),
    "split": lambda m, a, b: (graph.split if m is graph else torch.tensor_split)(a * b, [1, 3], 1)[
        1
    ],
    "concat": lambda m, a, b: m.concat([a, a * b, a], 0) ** 2,
    "fan_in": lambda m, a, b: (a * a + m.sin(a) * b, a),
}
A = np.random.default_rng(1).uniform(0.2, 1.3, (3, 5))
B = np.random.default_rng(2).uniform(0.2, 1.3, 5)


def listed(results):
    return [*results] if isinstance(results, tuple) else [results]


def check_gradients(host, function, reference, *arrays):
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    results, rng = listed(reference(*tensors)), np.random.default_rng(0)
    upstream = [rng.normal(size=y.shape) for y in results]
    inputs = [*map(graph.lazy, arrays)]
    actual = host.evaluate(graph.grad(listed(function(*inputs)), inputs, upstream))
    expected = torch.autograd.grad(
        results, tensors, [*map(torch.tensor, upstream)], materialize_grads=True
    )
    forward = host.fuse(lambda *xs: listed(function(*xs)))

    def loss(which, at, step):
        moved = [x.copy() for x in arrays]
        moved[which][at] += step
        return sum((y * u).sum() for y, u in zip(forward(*moved), upstream, strict=True))

    for which, gradient in enumerate(actual):
        np.testing.assert_allclose(gradient, expected[which].numpy(), 1e-10, 1e-12, strict=True)
        for at in np.ndindex(gradient.shape):
            slope = (loss(which, at, 1e-6) - loss(which, at, -1e-6)) / 2e-6
            assert gradient[at] == pytest.approx(slope, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_a_standard_op(host, name):
    check_gradients(
        host, lambda *xs: CASES[name](graph, *xs), lambda *xs: CASES[name](torch, *xs), A, B
    )


@ophost.kernel
def piecewise(x, w, terms=3):
    y = output_tensor(x.shape, x.dtype)
    z = output_tensor(x.shape, x.dtype)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] > 0.7:
                y[i, j] = log(x[i, j] - 0.7) * j
            for _ in range(terms):
                z[i, j] = z[i, j] * x[i, j] + w[j]
    return y, z


def test_an_element_wise_kernel_needs_no_registration(host):
    def reference(x, w):
        y = torch.log(torch.where(x > 0.7, x - 0.7, 1)) * torch.arange(5)
        return y, (w * x + w) * x + w

    op = host.compile(piecewise)
    check_gradients(host, op, reference, A, B)
    x = graph.lazy(np.full((2, 5), 0.7))  # where the other branch's slope is infinite
    assert not host.evaluate(graph.grad(op(x, B)[0], x)).any()


@ophost.kernel
def running_back(a, upstream):
    y = output_tensor(a.shape, a.dtype)
    for i in range(a.shape[0]):
        total = 0
        for j in range(a.shape[1] - 1, -1, -1):
            total += upstream[i, j]
            y[i, j] = total
    return y


def test_a_gradient_can_be_an_op(host):
    op = host.compile(running)
    a = graph.lazy(A)
    with pytest.raises(
        ophost.BuildError, match=r'gradients\.py:\d+: .*op "running" has no gradient'
    ):
        host.evaluate(graph.grad(op(a), a))
    graph.register_gradient(op, host.compile(running_back))
    check_gradients(
        host, lambda x: op(graph.sin(op(x))) * x, lambda x: x.cumsum(1).sin().cumsum(1) * x, A
    )
    assert_refused(lambda: graph.register_gradient(op, op), "already")


def test_a_gradient_can_be_a_function_of_ops(host):
    def of_softmax(x, upstream, axis):
        y = host.ops.softmax(x, axis=axis)
        return y * (upstream - (upstream * y).sum(axis, keepdims=True))

    a = graph.lazy(A)
    assert_refused(lambda: graph.grad(host.ops.softmax(a), a), 'op "softmax" has no gradient')
    graph.register_gradient(host.ops.softmax, of_softmax)
    check_gradients(
        host, lambda x, w: host.ops.softmax(x * w, axis=0), lambda x, w: (x * w).softmax(0), A, B
    )


def test_a_registered_gradient_is_checked(host):
    x, w = graph.lazy(floats(2, 3)), graph.lazy(floats(3))
    y = host.ops.scale(x, w)
    for gradient, words in [
        (
            lambda x, w, bias, dy, factor: (dy, dy),
            r'float32\[2, 3\] for input "weight", expected float32\[3\]',
        ),
        (lambda x, w, bias, dy, factor: (dy.astype("float64"), None), "float64"),
        (lambda x, w, bias, dy, factor: dy, "1 results, expected 2"),
    ]:
        graph.register_gradient(host.ops.scale, gradient, replace=True)
        with pytest.raises(TypeError, match=words):
            graph.grad(y, [x, w])
    graph.register_gradient(
        host.ops.scale, lambda x, w, bias, dy, factor: (dy * w * factor, None), replace=True
    )
    dx, dw = host.evaluate(graph.grad(host.ops.scale(x, w, factor=2), [x, w]))
    assert dx.tolist() == [[0, 2, 4]] * 2 and dw.tolist() == [0, 0, 0]


def test_gradients_of_gradients_and_of_inner_values(host):
    a, twin, unused = graph.lazy(A), graph.lazy(A), graph.lazy(B)
    inner, equal = (a * 2).sum(1), (a * 2).sum(1)
    first = graph.grad(graph.sin(a) * twin, a)
    results = host.evaluate(
        [graph.grad(first, a), *graph.grad(inner * inner, [inner, equal, unused])]
    )
    for actual, expected in zip(
        results, [-np.sin(A) * A, 4 * A.sum(1), np.zeros(3), B * 0], strict=True
    ):
        np.testing.assert_allclose(actual, expected, 1e-12, strict=True)


def test_a_gradient_has_its_inputs_dtype_and_ties_share_it(host):
    x = graph.lazy(np.float16([1, 3, 3]))
    assert_same(host.evaluate(graph.grad((x * np.float64(4)).max(), x)), np.float16([0, 2, 2]))


def test_a_fused_functions_arguments_stay_apart_in_a_larger_graph(host):
    by_first, a = host.fuse(lambda p, q: graph.grad(p * q, p)), graph.lazy(B)
    assert_same(host.evaluate(by_first(a, a * 2)), by_first(B, B * 2))
    assert_same(host.evaluate(graph.grad(by_first(a, a).sum(), a, 3.0)), np.full(5, 3.0))


def test_a_registered_gradient_follows_a_new_default_and_a_new_registration(host):
    text = (
        "@kernel\ndef gain(a, s=%d):\n    for i in range(len(a)):\n        a[i] *= s\n    return a"
    )
    host.define({"kernels": text % 2})
    graph.register_gradient(host.ops.gain, lambda a, upstream, s: upstream * s)
    slope = host.fuse(lambda x: graph.grad(host.ops.gain(x), x))
    assert slope(B)[0] == 2
    host.define({"kernels": text % 5})
    assert slope(B)[0] == 5
    graph.register_gradient(host.ops.gain, lambda a, upstream, s: -upstream, replace=True)
    assert slope(B)[0] == -1


def named_gradient(name):
    """`take` names a gradient op, which leaves off the one for the integers."""
    code = """#include <stdint.h>
    void take(const double *x, const int64_t *at, double *y) { *y = x[*at]; }
    void put(const int64_t *at, const double *dy, double *dx, double k) { dx[*at] = k * *dy; }"""
    inputs = {"x": "float64[N]", "at": "int64[]"}
    take = {"inputs": inputs, "outputs": {"y": "float64[]"}, "args": "ptr x, ptr at, ptr y"}
    puts = {
        f"put{factor}": {
            "function": "put",
            "inputs": inputs | {"dy": "float64[]"},
            "outputs": {"dx": {"type": "float64[N]", "init": 0}},
            "args": f"ptr at, ptr dy, ptr dx, double {factor}",
        }
        for factor in (1, 2)
    }
    return {"code": code, "ops": {"take": take | {"gradient": name}, **puts}}


def test_a_manifest_names_the_gradient_and_a_reload_may_name_another(host):
    take = host.define(named_gradient("put1")).take
    assert take.schema["gradient"] == "put1"
    slope = host.fuse(lambda x, at: graph.grad(take(x, at), x))
    arguments = np.zeros(3), np.array(1)
    assert slope(*arguments).tolist() == [0, 1, 0]
    host.define(named_gradient("put2"))
    assert slope(*arguments).tolist() == [0, 2, 0]
    graph.register_gradient(take, lambda x, at, dy: x + 7)
    assert slope(*arguments).tolist() == [7, 7, 7]


def test_a_gradient_that_is_not_in_the_catalogue_is_named(host):
    take, x = host.define(named_gradient("put3")).take, graph.lazy(np.zeros(3))
    with pytest.raises(ophost.NotFound, match=r'the gradient of op "take": .*"put3"'):
        graph.grad(take(x, 1), x)
