"""Lists of tensors and of values, skipped outputs, column order, and sizes that the op decides."""

import gc
import inspect
import math
import sys

import numpy as np
import pytest
import torch

import ophost
from support import assert_refused, assert_same, floats


def test_a_list_input_may_mix_layouts_and_kinds(host, call):
    shared = host.empty((200, 3))
    shared[:] = 7
    xs = [floats(2, 3), floats(3, 400).T, floats(0, 3), floats(5, 3).astype(">f4"), shared]
    assert_same(call(host.ops.concat, xs), np.concatenate(xs))
    assert_same(call(host.ops.concat, (floats(1), torch.ones(2))), np.array([0, 1, 1], "f4"))


def test_a_lists_first_item_decides_the_kind(host, call):
    y = call(host.ops.concat, [torch.ones(2), floats(1)])
    assert (type(y), y.tolist()) == (torch.Tensor, [1, 1, 0])
    assert type(call(host.ops.count_items, [], torch.ones(1))) is torch.Tensor


def test_an_optional_list_may_be_empty_none_or_left_off(host, call):
    count = host.ops.count_items
    assert [call(count, []), call(count, None), call(count)] == [-1] * 3
    assert call(count, [floats(1)] * 255) == 255


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
def test_each_item_of_a_list_output_lasts_on_its_own(host, call, kind):
    x = kind(floats(3003))
    parts = call(host.ops.split, x, sizes=[1000, 0, 3, 2000])
    assert type(parts) is list
    assert [(type(part), len(part)) for part in parts] == [(type(x), n) for n in (1000, 0, 3, 2000)]
    last = parts.pop()
    del parts
    gc.collect()
    call(host.ops.split, x * 0, sizes=[1000, 0, 3, 2000])
    host.close()
    assert_same(np.asarray(last), floats(3003)[1003:])


def test_a_list_output_may_be_given(host, call):
    out = [np.zeros(2, ">f4"), torch.zeros(600)[::2]]
    for given in (out, (out,)):
        out[0][:] = out[1][:] = 0
        assert call(host.ops.split, floats(302), sizes=(2, 300), out=given) is out
        assert [*out[0], *out[1].tolist()] == floats(302).tolist()
    one = [np.zeros(2, "f4")]
    assert call(host.ops.split, floats(2), sizes=[2], out=one) is one


def test_an_optional_output_is_made_unless_it_is_skipped(host, call):
    least = np.zeros((), "f4")
    assert call(host.ops.extremes, floats(4) + 1) == (1, 4)
    assert call(host.ops.extremes, floats(4) + 1, out=(None, ophost.SKIP)) == (1, None)
    assert call(host.ops.extremes, floats(4) + 2, out=[least, ophost.SKIP])[1] is None
    assert least == 2


@pytest.mark.parametrize("shape", [(2, 3), (30, 40), (3, 1), (1, 3), (0, 2)], ids=str)
def test_order_f_keeps_the_values_and_gives_columns(host, call, shape):
    x = floats(*shape)
    y, stored = call(host.ops.columns, x)
    assert_same(y, x)
    assert y.flags.f_contiguous and y.flags.writeable
    assert_same(stored, x.ravel("F"))
    tensor, _ = call(host.ops.columns, torch.from_numpy(x))
    assert tensor.tolist() == x.tolist() and tensor.T.is_contiguous()
    out = np.zeros_like(x)
    call(host.ops.columns, x, out=(out, None))
    assert_same(out, x)


@pytest.mark.parametrize("count", [0, 3, 900])
def test_the_op_decides_a_size(host, call, count):
    x = count - floats(1000)
    assert_same(call(host.ops.positives, x), x[:count])
    assert call(host.ops.positives, torch.from_numpy(x)).tolist() == x[:count].tolist()


def test_a_size_past_its_bound_is_an_error(host, call):
    with pytest.raises(ophost.OpFailed, match="K"):
        call(host.ops.positives, floats(4), lie=10**6)


def test_list_attributes_of_each_type_arrive(host, call):
    def seen(**attrs):
        return call(host.ops.describe_lists, **attrs).item().decode()

    assert seen() == "i1 i2 finf "
    assert seen(bools=[True, np.False_], ints=(), floats=[1, 0.5]) == "b1 b0 f1 f0.5 "
    assert seen(ints=range(3, 5), floats=np.arange(2)) == "i3 i4 f0 f1 "
    assert seen(ints=torch.Size([7]), floats=[], strs=["é", "", "a,b"]) == "i7 <é> <> <a,b> "
    assert seen(ints=[], floats=[], rows=[[1, -2], [], np.array([3])]) == "row 1 -2 row row 3 "
    assert seen(ints=[], floats=[], rows=np.eye(2, dtype="i2")) == "row 1 0 row 0 1 "


def test_a_bound_list_is_a_copy(host):
    sizes = [1, 2]
    op = host.op("split", sizes=sizes)
    sizes.reverse()
    assert op.attrs == {"sizes": (1, 2)}
    assert [len(part) for part in op.using()(floats(3))] == [1, 2]


def test_the_signature_and_the_schema_show_lists(host):
    assert str(inspect.signature(host.ops.concat)).startswith("(xs: list[float32[N, *B]], /")
    split = inspect.signature(host.ops.split)
    assert split.parameters["sizes"].annotation == list[int]
    assert split.return_annotation == "list[float32[sizes[i]]]"
    assert inspect.signature(host.ops.describe_lists).parameters["floats"].default == [math.inf]
    assert "The op writes to x." in host.ops.bump.__doc__
    assert inspect.signature(host.ops.bump).return_annotation == "T[...]"


X = floats(4)
REFUSALS = {
    "array for a list": ("concat", [X], {}, ['input "xs"', "ndarray", "list"]),
    "empty list": ("concat", [[]], {}, ['"xs"']),
    "None in a list": ("concat", [[X, None]], {}, ['input "xs" item 1', "None"]),
    "list in a list": ("concat", [[X, [X]]], {}, ['input "xs" item 1', "list"]),
    "item's dtype": ("concat", [[X, X.astype("f8")]], {}, ['"xs"', "float64", "float32"]),
    "item's dimension": ("concat", [[floats(1, 2), floats(1, 3)]], {}, ['"xs"', "2", "3"]),
    "a condition": ("split", [X], {"sizes": [1, 1]}, ["sum(sizes) == N"]),
    "out's count": ("split", [X], {"sizes": [2, 2], "out": [floats(2)]}, ['"parts"', "1", "2"]),
    "array for a list out": ("split", [X], {"sizes": [4], "out": floats(4)}, ['"parts"', "list"]),
    "skipping the required": ("extremes", [X], {"out": (ophost.SKIP, None)}, ['"least"']),
    "out of a size to come": ("positives", [X], {"out": floats(3)}, ['"y"']),
    "scalar for a list": ("split", [X], {"sizes": 4}, ['"sizes"', "list[int]"]),
    "floats for ints": ("split", [X], {"sizes": [2, 2.0]}, ['"sizes"', "list[float]", "list[int]"]),
    "bool among ints": ("split", [X], {"sizes": [3, True]}, ['"sizes"', "int", "bool"]),
    "None among ints": ("split", [X], {"sizes": [4, None]}, ['"sizes"', "item 1", "NoneType"]),
    "huge int": ("split", [X], {"sizes": [2**63]}, ['"sizes"', "64-bit"]),
    "a set": ("split", [X], {"sizes": {4}}, ['"sizes"', "set"]),
    "str for a list": ("describe_lists", [], {"strs": "ab"}, ['"strs"', "list[str]"]),
    "NUL": ("describe_lists", [], {"strs": ["a\0"]}, ["strs", "NUL"]),
    "floats in a row": ("describe_lists", [], {"rows": [[0.5]]}, ['"rows"', "[0.5]", "int"]),
    "too deep": ("describe_lists", [], {"rows": [[[1]]]}, ['"rows"', "[[1]]"]),
}


@pytest.mark.parametrize(("name", "inputs", "keywords", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_broken_contract_is_refused_by_name(host, call, name, inputs, keywords, words):
    assert_refused(lambda: call(host.op(name), *inputs, **keywords), f'op "{name}"', *words)


def test_lists_past_the_limits_are_refused(host, call):
    for count in (256, 100_000):
        with pytest.raises(ophost.LimitExceeded, match="256"):
            call(host.ops.concat, [X] * count)
    for sizes in ([0] * 5000, range(2**62), range(2**70)):
        with pytest.raises(ophost.LimitExceeded, match=r"32 KiB|32768"):
            call(host.ops.describe_lists, ints=sizes)


def test_lists_keep_no_reference(host, call):
    x, sizes = floats(4), [4]
    xs = [x]
    before = [sys.getrefcount(value) for value in (x, xs, sizes)]
    call(host.ops.concat, xs)
    call(host.ops.bump_all, xs)
    call(host.ops.split, floats(4), sizes=sizes, out=xs)
    with pytest.raises(ophost.InvalidArgument):
        call(host.ops.concat, [x, "no"])
    assert [sys.getrefcount(value) for value in (x, xs, sizes)] == before
