"""What a bound op is and knows: its value, id, modes and state, and inference without a call."""

import copy
import pickle

import numpy as np
import pytest
import torch

import ophost
from ophost import Spec
from support import assert_refused, assert_same, constant_manifest, floats

THREE = np.zeros(3, "i4")


def test_an_op_prints_as_its_value(host):
    op = host.op("scale", factor=2)
    assert (str(op), repr(op)) == ("scale(factor=2.0)", "<ophost.Op scale(factor=2.0)>")
    assert (
        str(host.ops.mode.using(precise=True, formats={"x": "NHWC"})) == "mode()[precise, x=NHWC]"
    )


def test_equal_values_are_equal_ops(host):
    ops = [host.ops.scale, host.op("scale", factor=1), host.ops.scale.using(precise=False)]
    assert len({*ops}) == 1
    assert host.op("split", sizes=[1, 2]) in {host.op("split", sizes=np.array([1, 2]))}
    mode = host.ops.mode
    choices = [{}, {"precise": True}, {"deterministic": True}, {"formats": {"x": "NHWC"}}]
    assert len({mode.using(**choice) for choice in choices}) == 4


def test_another_hosts_op_is_another_op(host, daemon):
    with ophost.connect(daemon) as other:
        assert other.ops.scale != host.ops.scale


def test_an_attribute_that_comes_by_position_is_explained(host, call):
    assert_refused(lambda: call(host.ops.top_k, floats(3), 2), "at most 1", "by keyword")


def test_a_deep_copy_shares_no_state_that_a_reload_brought(host):
    manifest = constant_manifest("answer", 42)
    op = host.define(manifest).answer
    manifest["code"] += "void *make(oph_context *ctx) { static int state; return &state; }"
    manifest["ops"]["answer"] |= {"stateful": True, "create": "make"}
    host.define(manifest)
    assert copy.deepcopy(op) is not op


def test_an_op_is_found_by_its_id(host):
    scale = host.ops.scale
    assert scale.id != host.ops.copy.id
    found = host.op(scale.id, factor=2.0)
    assert (found.name, found) == ("scale", host.op("scale", factor=2.0))
    assert host.op(np.uint64(scale.id)) == scale
    assert [op["schema"]["id"] for op in host.list() if op["name"] == "scale"] == [scale.id]
    with pytest.raises(ophost.NotFound):
        host.op(scale.id ^ 1)
    for wrong in (-1, 2**64, True, 1.0):
        with pytest.raises(ophost.InvalidArgument):
            host.op(wrong)


def test_using_chooses_a_build_and_keeps_the_other_choices(host, call):
    mode = host.ops.mode
    precise = mode.using(precise=True)
    every = precise.using(deterministic=True, formats={"x": "NHWC"})
    ops = [mode, precise, every, every.using(precise=False, formats={})]
    assert [call(op, THREE).tolist() for op in ops] == [[0, 0, 0], [1, 0, 0], [1, 1, 1], [0, 1, 0]]
    assert pickle.loads(pickle.dumps(every))(THREE).tolist() == [1, 1, 1]


def test_wrong_choices_are_refused(host):
    mode = host.ops.mode
    assert_refused(lambda: mode.using(precise="no"), "precise", "'no'")
    assert_refused(lambda: mode.using(formats="NHWC"), "formats", "NHWC")
    assert_refused(lambda: mode.using(formats={"x": "NHWC,y=NHWC"}), "formats")
    assert_refused(lambda: mode.using(formats={"z": "NHWC"}), '"z"')
    assert_refused(lambda: mode.using(formats={"x": "CHWN"})(THREE), "CHWN")


def test_infer_gives_the_format_and_the_device(host):
    [y] = host.ops.mode.infer(Spec("int32", (None,), format="NHWC"))
    assert (y.dtype, y.shape, y.format, y.device) == ("int32", (None,), "NHWC", "cpu")
    assert host.ops.mode.infer(y)[0].format == pickle.loads(pickle.dumps(y)).format == "NHWC"
    [y] = host.ops.copy.infer(Spec(np.int8, None, format="NHWC"))
    assert (y, y.format) == (("int8", None), "NHWC")
    assert host.ops.copy.infer(torch.empty(2, device="meta")) == [("float32", (2,))]
    assert_refused(lambda: host.ops.copy.infer(Spec("f4", (), device="tpu")), '"x"', "tpu")
    assert_refused(lambda: host.ops.copy.infer(Spec("f4", (), format="N" * 24)), '"x"', "23")


def test_infer_takes_and_gives_lists(host):
    concat = host.ops.concat
    assert concat.infer([("float32", (2, 3)), floats(4, 3)]) == [("float32", (6, 3))]
    assert concat.infer([("float32", (None, 3)), floats(4, 3)]) == [("float32", (None, 3))]
    assert host.ops.split.infer(("float32", (None,)), sizes=[1, 2]) == [
        [("float32", (1,)), ("float32", (2,))]
    ]
    assert_refused(lambda: concat.infer(("float32", (2,))), '"xs"', "list")


def test_infer_leaves_to_the_op_what_the_op_decides(host):
    assert host.ops.positives.infer(floats(5)) == [("float32", (None,))]
    assert host.ops.shout.infer(("bytes", (None, 2))) == [("bytes", (None, 2))]
    assert host.ops.bump.infer(("int16", (None, 2))) == [("int16", (None, 2))]
    assert host.ops.extremes.infer(floats(5), out=(None, ophost.SKIP)) == [("float32", ()), None]


def test_inference_from_values(host, call):
    zeros = host.ops.zeros
    for shape in (np.array([2, 9, 3], ">i8")[::2], torch.tensor([2, 9, 3])[::2]):
        assert zeros.infer(shape) == [("int64", (2, 3))]
        assert call(zeros, shape).tolist() == [[0] * 3] * 2
    assert zeros.infer(("int64", (2,))) == [("int64", None)]
    assert_refused(lambda: call(zeros, np.array([2, -1])), "extent 1 is negative")


def test_supports_gives_the_formats_or_the_reason(host):
    yes = host.ops.mode.supports(("int32", (None,)))
    assert (bool(yes), yes.reason) == (True, None)
    assert yes.formats == [{"x": "NCHW", "y": "NCHW"}, {"x": "NHWC", "y": "NHWC"}]
    assert host.ops.mode.using(formats=yes.formats[1])(THREE)[2] == 1
    assert host.ops.mode.supports(Spec("int32", (3,), "NHWC")).formats == yes.formats[1:]
    no = host.ops.mode.supports(floats(3))
    assert (bool(no), no.formats) == (False, [])
    assert "float32" in no.reason
    assert "extent 0 is negative" in host.ops.zeros.supports(np.array([-1])).reason
    assert "sum(sizes) == N" in host.ops.split.supports(floats(3), sizes=[1]).reason
    assert "float128" in host.ops.copy.supports(np.zeros(1, np.longdouble)).reason


def test_each_bound_op_has_its_own_state(host, call):
    first, second = host.op("tally"), host.op("tally")
    assert [call(op) for op in (first, first, second, first)] == [1, 2, 1, 3]
    assert first == second
    for other in (first.using(), copy.copy(first), copy.deepcopy(first)):
        assert call(other) == 1
    assert_refused(lambda: call(first, step=2), "attributes")


def test_ops_by_attribute_keep_one_state(host):
    assert [host.ops.tally(), host.ops.tally(), host.op("tally")()] == [1, 2, 1]


def test_a_lost_state_is_reported_once(host, call):
    used, unused = host.op("tally", step=5), host.op("tally")
    assert call(used) == 5
    with pytest.raises(ophost.OpCrashed):
        host.ops.crash()
    with pytest.raises(ophost.StateLost, match="tally"):
        call(used)
    assert [call(used), call(used), call(unused)] == [5, 10, 1]


def test_a_definition_does_not_hide_the_loss_of_a_state(host):
    code = """#include <ophost/op.h>
        void *make(oph_context *ctx) { static int state; return &state; }
        int tally(oph_context *ctx, oph_tensor *y) { *(int *)y->data = 42; return 0; }"""
    op = {"outputs": {"y": "int32[]"}, "stateful": True, "create": "make"}
    assert host.ops.tally() == 1
    host.define({"code": code, "ops": {"tally": op}})
    with pytest.raises(ophost.StateLost):
        host.ops.tally()
    assert host.ops.tally() == 42


@pytest.mark.parametrize("datatype", ["float32", np.float32, np.dtype("f4"), torch.float32])
def test_a_sima_dict_is_defined_as_it_is(host, call, datatype):
    op = host.define(
        {
            "func_name": "add_rows",
            "datatype": datatype,
            "compiler_flags": "-O2",
            "constant_attrs": {"GAIN": np.int32(2)},
            "code": """
                void add_rows(float *y, const float *x, const int *row, int rank, int m, int n)
                {
                    for (int i = 0; i < m * n; i++)
                        y[i] += GAIN * x[i] + row[i % n];
                }""",
        }
    ).add_rows
    x, row = floats(2, 3), np.array([1, 0, -1], "i4")
    expected = (2 * x + row).astype("f4")
    assert_same(call(op, x, row), expected)
    assert_same(call(op, x, row, out_shape=(1, 3)), expected[:1])
