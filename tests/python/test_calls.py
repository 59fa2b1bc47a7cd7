"""Calling an op: attributes, options, what it says of itself, and every kind of refusal."""

import inspect
import math
import pydoc
import subprocess
import sys

import numpy as np
import pytest

import ophost
from support import assert_refused, assert_same, floats, worker_pid

X, W = floats(2, 8), floats(8)


def test_a_call_returns_a_new_array(host):
    assert_same(host.ops.scale(X, W, factor=2.0), X * W * 2)


def test_several_outputs_come_as_a_tuple(host):
    results = host.ops.swap(X, W)
    assert type(results) is tuple
    assert_same(results[0], W)
    assert_same(results[1], X)


def test_an_optional_input_is_none_or_left_off(host):
    assert_same(host.ops.scale(X, W, None), X * W)
    assert_same(host.ops.scale(X, W, W), X * W + W)


def test_a_call_lays_attributes_over_the_bound_ones(host):
    op = host.op("scale", factor=3)
    assert_same(op(X, W, factor=0.5), X * W / 2)
    assert_same(op(X, W), X * W * 3)


def test_attributes_of_each_type_arrive(host):
    echo = host.ops.echo
    assert echo(count=-1).tolist() == [-1, 0, math.inf, 4]
    assert echo(count=2**62, flag=True, ratio=-1.0, label="é").tolist() == [2**62, 1, -1, 2]
    numpy_scalars = {"count": np.int8(5), "flag": np.True_, "ratio": np.float32(0.5)}
    assert echo(**numpy_scalars).tolist() == [5, 1, 0.5, 4]


def test_options_work_under_names_made_at_run_time(host):
    out = np.empty_like(X)
    assert host.ops.copy(X, **{"".join(["o", "ut"]): out}) is out


def test_out_is_filled_and_returned(host):
    out = np.empty_like(X)
    assert host.ops.scale(X, W, out=out, timeout=30, device="cpu") is out
    assert_same(out, X * W)


def test_out_may_give_only_some_outputs(host):
    second = np.empty_like(X)
    new_a, new_b = host.ops.swap(X, W, out=(None, second))
    assert new_b is second
    assert_same(new_a, W)
    assert_same(new_b, X)


def test_out_shape_settles_an_open_output(host):
    result = host.ops.count_up(out_shape=(3, 2), out_dtype=np.int64)
    assert_same(result, np.arange(6).reshape(3, 2))


def test_bound_ops_are_equal_when_op_and_attributes_are(host):
    op = host.op("scale", factor=2.0)
    assert {op, host.op("scale", factor=2)} == {op}
    assert host.op("scale", factor=math.nan) == host.op("scale", factor=float("nan"))
    assert host.op("scale") == host.ops.scale
    assert op not in (host.op("scale", factor=3.0), host.op("copy"), "scale")


def test_infer_keeps_what_is_unknown(host):
    scale = host.ops.scale
    assert scale.infer(("float32", (None, 8)), ("float32", (8,))) == [("float32", (None, 8))]
    assert scale.infer(X, (np.float32, [None]), None) == [("float32", (2, 8))]
    assert host.ops.copy.infer(("int8", None)) == [("int8", None)]
    with pytest.raises(ophost.InvalidArgument, match="dtype"):
        host.ops.copy.infer((None, (2,)))
    with pytest.raises(ophost.InvalidArgument, match="weight"):
        scale.infer(X, ("float32", (7,)))
    with pytest.raises(ophost.InvalidArgument, match="negative"):
        scale.infer(("float32", (-1, 8)), W)


def test_the_schema_is_plain_data(host):
    schema = host.ops.echo.schema
    assert schema["outputs"] == [{"name": "values", "type": "float64[4]"}]
    assert [attr.get("default") for attr in schema["attrs"]] == [None, False, math.inf, "none"]


def test_the_signature_is_the_ops_own(host):
    assert str(inspect.signature(host.op("scale", factor=2.5))) == (
        "(x: float32[..., D], weight: float32[D], bias: float32[D] | None = None, /, *, "
        "factor: float = 2.5, out=None, out_shape=None, out_dtype=None, timeout=None, device=None)"
        " -> float32[..., D]"
    )


def test_help_shows_the_signature_and_the_doc(host):
    text = pydoc.render_doc(host.ops.scale, renderer=pydoc.plaintext)
    assert "scale(x: float32[..., D], weight: float32[D]" in text
    assert "Multiplies each row by a weight and a factor." in text
    assert "An op with its bound attributes" in pydoc.render_doc(ophost.Op)


REFUSALS = {
    "missing attribute": (lambda ops: ops.echo(), ["count"]),
    "mistyped attribute": (lambda ops: ops.echo(count=1.5), ["count", "int", "float"]),
    "bool for int": (lambda ops: ops.echo(count=True), ["count", "bool"]),
    "misspelt attribute": (lambda ops: ops.scale(X, W, facter=2.0), ["facter", "factor"]),
    "list attribute": (lambda ops: ops.echo(count=[1]), ['op "echo"', "count", "list"]),
    "None attribute": (lambda ops: ops.echo(count=None), ["count", "NoneType"]),
    "huge int": (lambda ops: ops.echo(count=2**63), ["count", "64-bit"]),
    "NUL in str": (lambda ops: ops.echo(count=1, label="a\0b"), ["label", "NUL"]),
    "surrogate in str": (lambda ops: ops.echo(count=1, label="\ud800"), ["label", "surrogate"]),
    "input by keyword": (lambda ops: ops.scale(X, weight=W), ['input "weight"', "position"]),
    "matrix by keyword": (lambda ops: ops.copy(x=X), ['input "x"', "position"]),
    "too few inputs": (lambda ops: ops.scale(X), ["scale", "1"]),
    "too many inputs": (lambda ops: ops.scale(X, W, W, W), ["scale", "4"]),
    "None for required": (lambda ops: ops.scale(X, None), ["weight"]),
    "wrong dtype": (lambda ops: ops.scale(X, W.astype("f8")), ["weight", "float64", "float32"]),
    "wrong rank": (lambda ops: ops.scale(X, X), ["weight", "rank"]),
    "wrong dimension": (lambda ops: ops.scale(X, W[:7]), ["weight", "7", "8"]),
    "not an array": (lambda ops: ops.scale(X, [1.0]), ['op "scale"', 'input "weight"', "list"]),
    "object dtype": (lambda ops: ops.copy(np.array([None])), ['input "x"', "object"]),
    "long double": (lambda ops: ops.copy(np.zeros(1, np.longdouble)), ['input "x"', "dtype"]),
    "masked array": (lambda ops: ops.copy(np.ma.array(W)), ['input "x"', "mask"]),
    "out not an array": (lambda ops: ops.copy(X, out=3), ['output "y"', "int"]),
    "out a scalar": (lambda ops: ops.copy(W[0], out=W[1]), ['output "y"', "scalar"]),
    "out's shape": (lambda ops: ops.copy(X, out=floats(16)), ['"y"']),
    "out's dtype": (lambda ops: ops.copy(X, out=np.zeros((2, 8))), ['"y"', "float64"]),
    "out's count": (lambda ops: ops.swap(X, W, out=floats(8)), ["swap", "1", "2"]),
    "open output": (lambda ops: ops.count_up(), ['"y"']),
    "out_shape's count": (lambda ops: ops.swap(X, W, out_shape=[(8,)]), ["out_shape", "2"]),
    "out_dtype": (lambda ops: ops.copy(X, out_dtype="flot"), ["flot", "dtype"]),
    "zero timeout": (lambda ops: ops.copy(X, timeout=0), ["timeout", "0"]),
    "NaN timeout": (lambda ops: ops.copy(X, timeout=math.nan), ["timeout", "nan"]),
    "str timeout": (lambda ops: ops.copy(X, timeout="1"), ["timeout", "'1'"]),
    "device's type": (lambda ops: ops.copy(X, device=0), ["device", "int"]),
    "the op's own": (lambda ops: ops.misbehave(how="refuse"), ["not like that"]),
}


@pytest.mark.parametrize(("call", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_broken_contract_is_refused_by_name(host, call, words):
    assert_refused(lambda: call(host.ops), *words)


def test_a_misspelt_attribute_is_refused_when_binding(host):
    with pytest.raises(ophost.InvalidArgument, match="facter"):
        host.op("scale", facter=2.0)


def test_limits_are_refused_at_once(host):
    with pytest.raises(ophost.LimitExceeded, match="64"):
        host.ops.copy(*[X] * 10_000)
    with pytest.raises(ophost.LimitExceeded, match="64"):
        host.ops.copy(X, out=[X] * 10_000)
    with pytest.raises(ophost.LimitExceeded, match="64"):
        host.ops.copy(X, **{f"a{i}": i for i in range(65)})
    with pytest.raises(ophost.LimitExceeded, match="rank 33"):
        host.empty((1,) * 33)


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy 1 has the same limit")
def test_an_array_past_the_rank_limit_is_refused(host):
    with pytest.raises(ophost.LimitExceeded, match="rank 33"):
        host.ops.copy(np.zeros((1,) * 33, "f4"))


def test_an_unknown_op_is_not_found(host):
    with pytest.raises(ophost.NotFound, match="scael"):
        host.op("scael")
    with pytest.raises(ophost.NotFound, match="scael"):
        host.ops.scael(X)
    assert not hasattr(host.ops, "scael")


def test_an_ops_failure_carries_its_text_even_when_that_is_not_utf8(host):
    with pytest.raises(ophost.OpFailed, match="out of luck") as caught:
        host.ops.misbehave(how="fail")
    assert isinstance(caught.value, ophost.Error)
    assert caught.value.code == "op_failed"


@pytest.mark.parametrize(
    ("how", "cause"), [("segfault", "SIGSEGV"), ("abort", "SIGABRT"), ("exit", "exit")]
)
def test_a_crash_names_its_cause_and_the_next_call_works(host, how, cause):
    before = worker_pid(host)
    with pytest.raises(ophost.OpCrashed, match=f"misbehave.*{cause}"):
        host.ops.misbehave(how=how)
    assert worker_pid(host) != before


def test_a_timeout_stops_the_op(host, gate):
    host.ops.hold.warm()
    with pytest.raises(ophost.Timeout, match="hold"):
        host.ops.hold(gate.flags, W, timeout=0.05)
    assert_same(host.ops.copy(X), X)


def test_calls_and_refusals_keep_no_reference(host):
    x, out = floats(8).astype(">f4"), floats(8).astype(">f4")
    before = sys.getrefcount(x), sys.getrefcount(out)
    host.ops.copy(x, out=out)
    host.ops.copy.submit(x, out=out).result()
    for call in (host.ops.swap, host.ops.swap.submit):
        for inputs, outs in [((x, "no"), None), ((x, x), (out, "no")), ((x, X), (out, out))]:
            with pytest.raises(ophost.InvalidArgument):
                call(*inputs, out=outs)
    del inputs, outs
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before


def test_a_call_runs_no_python_frame(host):
    op, frames = host.ops.scale, []
    op(X, W)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    op(X, W, factor=2.0)
    sys.setprofile(None)
    assert frames == []


def test_importing_pulls_in_nothing_slow():
    source = "import sys, numpy; old = {*sys.modules}; import ophost; print(*{*sys.modules} - old)"
    added = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert "ophost" in added
    assert not {"asyncio", "torch", "ml_dtypes", "numpy.ma"} & set(added)
