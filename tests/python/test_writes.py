"""Inputs that the op writes to: the caller sees every write, in its own object."""

import array
import gc

import numpy as np
import pytest
import torch

from support import assert_refused, assert_same, floats
from test_dlpack import Foreign, Old
from test_layouts import assert_only_filled, random_layout, random_shape


def test_a_mutable_input_of_any_layout_is_updated_and_returned(host, call):
    rng = np.random.default_rng(0)
    for _ in range(500):
        dtype, shape = rng.choice(["f4", "i2"]), random_shape(rng)
        x, block = random_layout(rng, host, dtype, shape)
        x[...] = values = rng.integers(0, 100, shape)
        assert call(host.ops.bump, x) is x
        assert_only_filled(x, block, np.asarray(values + 1, dtype))


@pytest.mark.parametrize("memory", ["torch", "numpy", "shared"])
def test_a_torch_view_is_updated_and_returned(host, call, memory):
    block = host.empty((40, 50)) if memory == "shared" else np.empty((40, 50), "f4")
    whole = torch.empty(40, 50) if memory == "torch" else torch.from_numpy(block)
    whole[:] = torch.from_numpy(expected := floats(40, 50))
    view = whole.T[::2]
    assert call(host.ops.bump, view) is view
    expected.T[::2] += 1
    assert whole.tolist() == expected.tolist()


def test_buffers_and_other_libraries_are_updated(host, call):
    native, big_endian, foreign = array.array("f", [0, 1]), floats(2).astype(">f4"), floats(2)
    for x in (native, memoryview(big_endian), Foreign(foreign)):
        assert call(host.ops.bump, x) is x
    assert native.tolist() == big_endian.tolist() == foreign.tolist() == [1, 2]


def test_a_mutable_list_is_updated_and_returned(host, call):
    xs = [floats(300), floats(2).astype(">f4"), torch.arange(8.0)[::2]]
    assert call(host.ops.bump_all, xs) is xs
    assert [x.tolist() for x in xs] == [(floats(300) + 1).tolist(), [1, 2], [1, 3, 5, 7]]


def test_a_read_only_array_is_refused_and_untouched(host, call):
    x, big_endian = floats(4), floats(4).astype(">f4")
    x.flags.writeable = big_endian.flags.writeable = False
    for value in (x, big_endian, x[0], memoryview(x), Foreign(x), Old(floats(4))):
        assert_refused(lambda value=value: call(host.ops.bump, value), '"x"', "read-only")
    first = floats(4)
    assert_refused(lambda: call(host.ops.bump_all, [first, x]), '"xs"', "read-only")
    assert first.tolist() == x.tolist() == big_endian.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("shared", [False, True], ids=["ordinary", "shared"])
def test_a_clobbered_input_may_be_read_only_and_is_left_alone(host, call, shared):
    x = host.empty(300) if shared else np.empty(300, "f4")
    x[:] = floats(300)
    x.flags.writeable = False
    assert_same(call(host.ops.spoil, x), floats(300) + 1)
    assert_same(x, floats(300))


def test_strided_views_of_shared_memory_are_not_copied(host, call):
    block = host.empty(600)
    block[:] = 0
    assert call(host.ops.bump_both, block[::2], block[::-2]).tolist() == [2, -2]
    assert block.tolist() == [1, 10] * 300


MAKERS = {
    "numpy": lambda: np.zeros(8, "f4"),
    "big-endian": lambda: np.zeros(8, ">f4"),
    "torch": lambda: torch.zeros(8),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_written_arrays_may_interleave_but_not_overlap(host, call, make):
    block = make()
    call(host.ops.bump_both, block[::2], block[1::2])
    assert_refused(lambda: call(host.ops.bump_both, block[:4], block[3:7]), '"a"', '"b"', "overlap")
    assert_refused(lambda: call(host.ops.bump_all, [block, block]), '"xs"', "overlap")
    assert block.tolist() == [1, 10] * 4


def test_an_array_that_repeats_an_element_is_refused(host, call):
    big_endian = np.lib.stride_tricks.as_strided(np.zeros(1, ">f4"), (4,), (0,))
    for x in (big_endian, torch.zeros(1).expand(4)):
        assert_refused(lambda x=x: call(host.ops.bump, x), '"x"', "overlap")


def test_autograd_learns_of_a_write(host, call):
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * x).sum()
    call(host.ops.bump, x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    assert_refused(lambda: call(host.ops.bump, weight), "gradient")
    with torch.no_grad():
        call(host.ops.bump, weight)
    assert weight.tolist() == [2, 2, 2]


def test_a_negated_view_is_refused(host, call):
    assert_refused(lambda: call(host.ops.bump, torch.tensor([1j]).conj().imag), '"x"', "negated")


def test_a_submitted_call_keeps_its_mutable_input(host):
    future = host.ops.bump.submit(floats(1_000_000))
    gc.collect()
    assert_same(future.result(), floats(1_000_000) + 1)


def test_a_tensor_that_moves_before_its_result_is_taken_harms_nothing(host):
    x = torch.zeros(1_000_000)
    future = host.ops.bump.submit(x)
    x.resize_(10_000_000)
    assert_refused(future.result, "changed")


def manifest(tensor, parameter, body):
    code = f"#include <ophost/op.h>\nint turn(oph_context *c, {parameter}, oph_tensor *y) {{ "
    op = {"inputs": {"x": tensor}, "outputs": {"y": "float32[]"}}
    return {"code": code + f"*(float *)y->data = {body}; return 0; }}", "ops": {"turn": op}}


READS = manifest("float32[1]", "const oph_tensor *x", "*(float *)x->data")
WRITES = manifest({"type": "float32[1]", "mutable": True}, "oph_tensor *x", "++*(float *)x->data")
LIST = manifest({"type": "float32[1]", "list": True}, "const oph_tensor_list *x", "x->count")
STRING = manifest("bytes[]", "const oph_tensor *x", "*oph_bytes_chars(x)")


def test_a_bound_op_follows_a_reload_that_changes_how_an_input_is_read(host, call):
    op = host.define(READS).turn
    x = np.ones(1, ">f4")
    assert call(op, x) == 1
    host.define(WRITES)
    assert call(op, x) == x[0] == 2
    host.define(LIST)
    assert call(op, [x, x, x]) == 3
    assert_refused(lambda: call(op, x), '"x"', "list")
    host.define(STRING)
    assert call(op, b"A") == 65
    host.define(READS)
    x.flags.writeable = False
    assert call(op, x) == 2
