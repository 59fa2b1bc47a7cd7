"""Ops as PyTorch operators: their schemas, autograd, the compiler, reloads and faults."""

import io
import itertools
import pickle

import pytest
import torch

import ophost
from bridge_support import PLUGINS, SWISH, in_place_slope, times
from ophost import graph
from support import run_script, wait_until

_namespaces = (f"test_{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, ophost.connect(plugins=PLUGINS) as owner:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        yield owner.address


@pytest.fixture
def host(daemon):
    torch.manual_seed(0)
    torch.compiler.reset()
    with ophost.connect(daemon) as connection:
        yield connection


@pytest.fixture
def register(host):
    namespace = next(_namespaces)
    return lambda op, **options: ophost.torch.register(host, op, namespace=namespace, **options)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def compiled(function, backend="aot_eager"):
    return torch.compile(function, fullgraph=True, dynamic=True, backend=backend)


def test_an_op_becomes_an_operator_of_its_name(host):
    operator = ophost.torch.register(host, "affine")
    assert operator is torch.ops.ophost.affine
    assert str(operator.default._schema) == (
        "ophost::affine(Tensor x, Tensor weight, Tensor? bias=None, *, float? factor=None)"
        " -> Tensor"
    )
    x, w, b = torch.rand(2, 3), torch.rand(3), torch.rand(3)
    torch.testing.assert_close(operator(x, w), x * w * 1.5)
    torch.testing.assert_close(operator(x, w, bias=b, factor=2), x * w * 2 + b)
    assert operator(x.to("meta"), w.to("meta")).shape == (2, 3)


def test_a_bound_op_keeps_its_attributes(host, register):
    echo = register(host.op("echo", count=7), name="seven")
    same(echo(flag=True), torch.from_numpy(host.ops.echo(count=7, flag=True)))
    same(register("risky")(torch.zeros(1) + 5, lambda_=3), torch.tensor([15.0]))


CALLS = {
    "affine": lambda: ((leaf(2, 3, 4), leaf(4), leaf(4)), {"factor": 2.0}),
    "take": lambda: ((leaf(5), torch.tensor([4, 0, 4])), {}),
    "swap": lambda: ((torch.rand(2, 3), torch.rand(4)), {}),
    "top_k": lambda: ((torch.rand(4, 9, 2),), {"k": 3, "axis": 1}),
    "concat": lambda: (([torch.rand(2, 3), torch.rand(4, 3)],), {}),
    "split": lambda: ((torch.rand(5),), {"sizes": [2, 3]}),
    "count_items": lambda: (([], torch.rand(3)), {}),
    "columns": lambda: ((torch.rand(2, 3),), {}),
    "bump": lambda: ((torch.rand(2, 3),), {}),
    "bump_all": lambda: (([torch.rand(2), torch.rand(3)],), {}),
    "bump_both": lambda: ((torch.rand(3), torch.rand(3)), {}),
    "positives": lambda: ((torch.randn(9),), {}),
    "count_up": lambda: ((), {"out_shape": [3, 2]}),
}


@pytest.mark.parametrize("name", CALLS)
def test_opcheck_passes(register, name):
    torch.library.opcheck(register(name).default, *CALLS[name]())


def test_a_mutation_is_declared_and_seen_through_the_compiler(register):
    bump = register("bump")
    assert bump.default._schema.is_mutable

    @compiled
    def twice(x):
        before = x * 1
        bump(x)
        bump(x[1:])
        return before

    x = torch.zeros(3)
    same(twice(x), torch.zeros(3))
    same(x, torch.tensor([1.0, 2, 2]))
    for function in (bump, twice):
        with pytest.raises(RuntimeError, match="gradient"):
            function(torch.zeros(3, requires_grad=True) * 1)


def test_a_stateful_op_runs_once_for_each_call_when_compiled(register):
    tally = register("tally")

    @compiled
    def thrice(x):
        tally()
        return x + tally() * 10 + tally()

    assert [int(thrice(torch.zeros(1))) for _ in range(2)] == [23, 56]


def test_gradcheck_passes_with_the_op_that_the_manifest_names(register):
    affine, take = register("affine"), register("take")
    assert torch.autograd.gradcheck(affine, (leaf(2, 3), leaf(3), leaf(3)))
    assert torch.autograd.gradcheck(lambda x, w: affine(x, w, factor=-2), (leaf(2, 3), leaf(3)))
    assert torch.autograd.gradcheck(lambda x: take(x, torch.tensor([4, 0, 4]))[0], leaf(5))


def test_a_kernel_has_gradients_of_the_second_order_too(host, register):
    swish = register(host.compile(SWISH))
    inputs = leaf(2, 3), leaf(3)
    torch.library.opcheck(swish.default, inputs, {"beta": 0.5})
    assert torch.autograd.gradcheck(lambda x, gain: swish(x, gain, beta=0.5), inputs)
    assert torch.autograd.gradgradcheck(swish, inputs)


def test_a_registered_gradient_is_used_and_a_missing_one_is_named(host, register):
    concat = register("concat")
    a, b = torch.rand(2, 3, requires_grad=True), torch.rand(1, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match='op "concat" has no gradient'):
        concat([a, b]).sum().backward()

    graph.register_gradient(host.ops.concat, lambda xs, dy: graph.split(dy, [xs[0].shape[0]]))
    upstream = torch.rand(3, 3)
    concat([a, b]).backward(upstream)
    same(torch.cat([a.grad, b.grad]), upstream)


def test_a_gradient_never_writes_to_autograds_tensors(host, register):
    operator, upstream = register(host.define(times(2)).times), torch.ones(2)

    def slope():
        x = torch.ones(2, requires_grad=True)
        return torch.autograd.grad(operator(x), x, upstream)[0]

    same(slope(), torch.full((2,), 2.0))
    host.define(in_place_slope(3))
    with pytest.raises(RuntimeError, match="Run the backward pass again"):
        slope()
    same(slope(), torch.full((2,), 3.0))
    same(upstream, torch.ones(2))


def test_a_gradient_is_never_older_than_its_forward_pass(tmp_path):
    def save(factor):
        (tmp_path / "new").write_text(SWISH.replace("gain[k] *", f"{factor} * gain[k] *"))
        (tmp_path / "new").rename(tmp_path / "swish.py")

    save(1)
    with ophost.connect(plugins=tmp_path / "swish.py") as host:
        swish, x, gain = ophost.torch.register(host, "swish", name="edited"), leaf(1, 1), leaf(1)
        first = swish(x, gain)
        [slope] = torch.autograd.grad(first, x)
        save(2)
        wait_until(lambda: swish(x, gain) != first)
        torch.testing.assert_close(torch.autograd.grad(swish(x, gain), x)[0], 2 * slope)


def test_an_input_that_is_detached_after_the_call_keeps_its_gradient(register):
    source, weight = leaf(3), leaf(3)
    x = source * 1
    y = register("affine")(x, weight)
    x.detach_()
    y.sum().backward()
    torch.testing.assert_close(source.grad, weight.detach() * 1.5)


def test_a_gradient_of_the_wrong_shape_is_refused(host, register):
    manifest = times(2)
    manifest["ops"]["slope"]["outputs"]["dx"] = "float32[1, N]"
    y = register(host.define(manifest).times)(torch.ones(3, requires_grad=True))
    with pytest.raises(RuntimeError, match=r'gave float32\[1, 3\] for input "x"'):
        y.sum().backward()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_is_refused_and_not_taken_for_zero(register):
    affine, x, w = register("affine"), torch.rand(2, 3), torch.rand(3)
    with pytest.raises(RuntimeError, match="forward-mode"):
        torch.func.jvp(lambda x: affine(x, w), (x,), (x,))


def test_inductor_compiles_once_for_all_sizes_and_follows_a_reload(host, register):
    host.define(times(2))
    operator, top_k = register("times"), register("top_k")
    model = compiled(lambda x: (operator(x.sin()) + x, top_k(x.detach(), k=2)[1]), "inductor")

    def check(size, factor):
        x = torch.rand(size, requires_grad=True)
        y, places = model(x)
        y.sum().backward()
        torch.testing.assert_close(y, factor * x.sin() + x)
        torch.testing.assert_close(x.grad, factor * x.cos() + 1)
        same(places, x.topk(2).indices)

    check(5, 2)
    with torch.compiler.set_stance("fail_on_recompile"):
        check(9, 2)
        host.define(times(3))
        check(7, 3)


def test_inductors_cache_does_not_outlast_an_operators_shapes(tmp_path):
    script = """
        import os, torch
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = {cache!r}
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # it logs as it compiles
        top_k = ophost.torch.register(host, host.op("top_k", k={k}))
        print(torch.compile(lambda x: top_k(x)[1], fullgraph=True)(torch.arange(4.0)).tolist())
    """
    for k, places in ((1, "[3]\n"), (2, "[3, 2]\n")):
        assert run_script(script.format(cache=str(tmp_path), k=k)) == places


def test_sizes_stay_symbols_through_expressions_and_bounds(register):
    concat, positives = register("concat"), register("positives")
    model = compiled(lambda a, b: (concat([a, b]) + torch.cat([b, a]), positives(a).sum()))
    for number, (m, n) in enumerate([(3, 4), (6, 2)]):
        a, b = torch.randn(m), torch.randn(n)
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            y, total = model(a, b)
        same(y, torch.cat([a, b]) + torch.cat([b, a]))
        torch.testing.assert_close(total, a[a > 0].sum())


def test_an_ops_own_infer_gives_the_rank(host, register):
    code = """#include <ophost/op.h>
    int flat_infer(oph_context *c, const oph_tensor *x, oph_tensor *y)
    { y->ndim = 1; y->shape[0] = oph_size(x); return 0; }
    int flat(oph_context *c, const oph_tensor *x, oph_tensor *y)
    { __builtin_memcpy(y->data, x->data, 4 * oph_size(x)); return 0; }"""
    op = {"inputs": {"x": "float32[*]"}, "outputs": {"y": "float32[*]"}, "infer": "flat_infer"}
    flat = register(host.define({"code": code, "ops": {"flat": op}}).flat)
    model = compiled(lambda x: flat(x) * 2)
    for x in (torch.rand(2, 3), torch.rand(4, 5)):
        same(model(x), x.flatten() * 2)


def test_an_exported_model_keeps_its_dynamic_batch(register):
    affine = register("affine")

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.rand(4))

        def forward(self, x):
            return affine(x, self.weight, factor=2.0).relu()

    model, file = Model(), io.BytesIO()
    shapes = [{0: torch.export.Dim("batch")}]
    torch.export.save(torch.export.export(model, (torch.rand(3, 4),), dynamic_shapes=shapes), file)
    file.seek(0)
    program, x = torch.export.load(file), torch.randn(7, 4)
    assert affine.default in [node.target for node in program.graph.nodes]
    torch.testing.assert_close(program.module()(x), (x * model.weight * 2).relu())


@pytest.mark.parametrize(
    "change", [{"output": "float32[1, N]"}, {"output": "int32[N]"}, {"mutable": True}], ids=str
)
def test_a_changed_schema_is_an_error_until_it_is_undone(host, register, change):
    host.define(times(2))
    operator, x = register("times"), torch.ones(3)
    model = compiled(lambda x: operator(x) + 1)
    same(model(x), x * 3)
    host.define(times(2, **change))
    for function in (model, operator, model):
        with pytest.raises(RuntimeError, match=r'op "times": a reload changed its schema: .* was '):
            function(x)
    same(x, torch.ones(3))
    with pytest.raises(ophost.InvalidArgument, match="another name="):
        register("times")
    host.define(times(4))
    same(model(x), x * 5)


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(
    ("first", "kind"), [(1, ophost.OpCrashed), (2, ophost.Timeout), (3, ophost.OpFailed)]
)
def test_a_fault_is_a_runtime_error_and_the_next_run_succeeds(register, first, kind, compiles):
    risky = register("risky", timeout=0.2 if kind is ophost.Timeout else None)
    model = compiled(lambda x: risky(x + 0)) if compiles else risky
    with pytest.raises(RuntimeError, match='op "risky"') as caught:
        model(torch.full((2,), float(first)))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), kind)
    register("risky")
    same(model(torch.full((2,), 5.0)), torch.full((2,), 10.0))


def test_bad_input_is_named(host, register):
    with pytest.raises(ophost.NotFound, match="afine"):
        register("afine")
    with pytest.raises(ophost.InvalidArgument, match='"x" holds strings'):
        register("shout")
    with pytest.raises(ophost.InvalidArgument, match="no name for an operator"):
        register("affine", name="a(b")
    with pytest.raises(ophost.InvalidArgument, match="timeout is -1"):
        register("affine", timeout=-1)
    affine, x = register("affine"), torch.ones(2, 3)
    with pytest.raises(RuntimeError, match="fator"):
        affine(x, x[0], fator=2)
    for function in (affine, compiled(affine)):
        with pytest.raises(RuntimeError, match=r'input \\?"weight\\?".*int32'):
            function(x, x[0].int())


def test_names_that_pytorch_keeps_are_spelt_otherwise_or_refused(host, register):
    manifest = times(2)
    for op in manifest["ops"].values():
        op["attrs"] = dict.fromkeys(["self", "keyset", "NoneType"], "int = 0")
    operator, x = register(host.define(manifest).times), torch.ones(2, requires_grad=True)
    compiled(lambda x: operator(x, self_=1, keyset_=2, NoneType_=3))(x).sum().backward()
    same(x.grad, torch.full((2,), 2.0))
    for options, words in [
        ({"name": "name"}, "is taken"),
        ({"namespace": "aten", "name": "relu"}, "is taken"),
        ({"namespace": "load_library"}, "another namespace="),
        ({"name": "if"}, "no name for an operator"),
    ]:
        with pytest.raises(ophost.InvalidArgument, match=words):
            ophost.torch.register(host, "affine", **options)


def test_registering_again_moves_the_operator_to_the_new_host(daemon):
    for factor in (2, 3):
        with ophost.connect(daemon) as host:
            operator = ophost.torch.register(host, host.define(times(factor)).times, name="moved")
            x = torch.ones(2, requires_grad=True)
            operator(x).sum().backward()
            same(x.grad, torch.full((2,), float(factor)))
    with pytest.raises(RuntimeError, match="closed"):
        operator(x)


VIEWS = {
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1::2, ::3],
    "broadcast": lambda x: x[:1].expand(4, -1),
    "offset": lambda x: x[2:],
    "negated": lambda x: torch.complex(x, x).conj().imag,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_strides_give_pytorchs_answer(register, view):
    x = view(torch.rand(6, 6))
    for result in register("swap")(x, x):
        same(result, x)


def test_a_write_to_a_view_leaves_the_rest_alone(register):
    x, expected = torch.zeros(4, 6), torch.zeros(4, 6)
    register("bump")(x.T[1::2, 1:])
    expected.T[1::2, 1:] += 1
    same(x, expected)


def test_results_outlast_later_calls_and_the_host(host, register):
    copy = register("copy")
    kept = [copy(torch.full((4096,), float(i)))[5:] for i in range(15)]
    host.close()
    assert [result.unique().tolist() for result in kept] == [[i] for i in range(15)]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.complex64], ids=str)
def test_edge_tensors_keep_rank_dtype_and_values(register, shape, dtype):
    copy, x = register("copy"), torch.ones(shape, dtype=dtype)
    same(copy(x), x)
    same(compiled(copy)(x), x)


def test_more_than_two_to_the_31_elements_pass_and_an_overflow_is_refused(host, register):
    x = torch.from_numpy(host.empty(2**31 + 16, "uint8"))
    x[0], x[-1] = 3, 4
    assert sorted(register("ends")(x).tolist()) == [3, 4, 2**31 + 16]
    with pytest.raises(RuntimeError, match='op "count_up"'):
        register("count_up")(out_shape=[2**62, 2])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_forked_loaders_get_their_own_answers(register):
    copy, bump = register("copy"), register("bump")
    shared = copy(torch.zeros(4096))

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 16

        def __getitem__(self, index):
            bump(shared)
            return copy(torch.full((4096,), float(index)))

    loader = torch.utils.data.DataLoader(Data(), num_workers=4, multiprocessing_context="fork")
    for index, batch in enumerate(loader):
        same(copy(batch), torch.full((1, 4096), float(index)))
    assert index == 15
    same(shared, torch.zeros(4096))
