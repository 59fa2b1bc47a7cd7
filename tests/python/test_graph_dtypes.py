"""Dtypes that the kernel language lacks, between the ops of a graph."""

import io
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from PIL import Image

import ophost
from graph_support import DEVICES, define_graph_ops
from ophost import graph
from support import assert_refused, assert_same, floats

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_comes_in_passes_between_ops_and_goes_out(device_host, device):
    ops = define_graph_ops(device_host)

    def function(x, scale):
        narrow = ops.rms_norm(ops.to_bfloat16(x * 2), scale)
        values, indices = ops.top_k(narrow, k=2)
        return values, indices + 1, ops.from_bfloat16(values) * 2, scale, values

    fused = device_host.fuse(function)
    for rows, columns in (3, 5), (40, 9):
        x, scale = floats(rows, columns), (floats(columns) + 1).astype(ml_dtypes.bfloat16)
        for actual, expected in zip(
            fused(x, scale, device=device), function(x, scale), strict=True
        ):
            assert_same(actual, expected)


def test_pytorchs_bfloat16_is_the_same(host):
    x = torch.rand(3, 8).bfloat16()
    actual = host.fuse(lambda x: host.ops.softmax(host.ops.softmax(x)))(x)
    assert torch.equal(actual, host.ops.softmax(host.ops.softmax(x)))
    dtype = graph.lazy(x).dtype
    assert dtype == torch.bfloat16 and dtype == ml_dtypes.bfloat16 and dtype != np.float16


@pytest.mark.parametrize("device", DEVICES[:2])
def test_narrow_floats_are_copied_for_an_op_that_works_in_place(host, device):
    x = np.float32([0.5, -1, 2, 3, -6]).astype(ml_dtypes.float4_e2m1fn)
    small = x.astype(ml_dtypes.float8_e5m2)
    a = host.ops.same(graph.lazy(x))
    results = [host.ops.negate4(a), a, host.ops.same(graph.lazy(small))]
    for actual, expected in zip(host.evaluate(results, device=device), [-x, x, small], strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("device", DEVICES)
def test_complex_numbers_reach_an_op_in_its_order(device_host, device):
    x = floats(2, 3, 4).astype("complex128") * (1 + 2j)
    results = define_graph_ops(device_host).by_columns(graph.lazy(x))
    y, stored = device_host.evaluate(results, device=device)
    assert_same(y, x)
    assert_same(stored, x.ravel("F"))


def test_strings_come_in_pass_between_ops_and_go_out(host):
    def function(texts):
        loud = host.ops.shout(texts)
        return host.ops.shout(loud), host.ops.total_length([loud, texts, "xyz"]) + 1, texts

    fused = host.fuse(function)
    for texts in [b"a\0", b"", b"bc"], [b"long" * 1000] * 50, []:
        loud, length, same = fused(np.array(texts, object))
        assert (loud.tolist(), same.tolist()) == ([text.upper() for text in texts], texts)
        assert length == 2 * len(b"".join(texts)) + 4
    assert host.evaluate(host.ops.shout(graph.lazy([b"a\0", b"b"]))).tolist() == [b"A\0", b"B"]


@pytest.mark.parametrize("device", DEVICES[:2])
def test_strings_stay_on_the_host_of_a_graph_on_a_device(host, device):
    word = host.ops.shout(host.ops.spell(graph.lazy(np.uint8([96, 97])) + 1))
    assert host.evaluate(host.ops.total_length([word]) * 2, device=device) == 4


def test_strings_that_an_op_did_not_put_reach_no_other(host):
    silent = define_graph_ops(host).mute(graph.lazy(floats(2)))
    with pytest.raises(ophost.OpFailed, match=r'"mute".*did not put every string'):
        host.evaluate(host.ops.shout(silent))


def test_arithmetic_on_them_is_refused_on_its_line(host):
    ops = define_graph_ops(host)
    a = graph.lazy(floats(4))
    narrow = ops.to_bfloat16(a)
    for make in [
        lambda: narrow + 1,
        lambda: graph.where(a > 0, a, narrow),
        lambda: narrow.sum(),
        lambda: narrow.astype("float32"),
        lambda: a.astype("bfloat16"),
        lambda: graph.split(narrow, 2),
        lambda: graph.concat([a, narrow]),
        lambda: graph.grad(narrow, a),
    ]:
        assert_refused(make, "bfloat16")
    with pytest.raises(ophost.BuildError, match="no gradient passes through a tensor of bfloat16"):
        host.evaluate(graph.grad(ops.from_bfloat16(narrow) + a, a))


def test_the_tokenizer_and_the_decoder_are_nodes():
    with ophost.connect(plugins=[EXAMPLES / "wordpiece", EXAMPLES / "jpeg"]) as host:

        @host.fuse
        def tokens(texts):
            ids, mask = host.ops.wordpiece(texts)
            return ids * mask, mask.sum(axis=1)

        for texts in ["the tokenizer", "a"], ["shared memory " * 50, "", "b"]:
            ids, mask = host.ops.wordpiece(texts)
            masked, lengths = tokens(np.array(texts, object))
            assert_same(masked, ids * mask)
            assert_same(lengths, mask.sum(axis=1))

        def picture(file):
            image = host.ops.decode_jpeg(file)
            small = host.ops.resize_normalize(image, height=4, width=6, mean=[0.5], std=[0.25])
            return small * 2, 255 - image

        fused = host.fuse(picture)
        for size in (17, 33), (1, 1), (320, 240):
            Image.effect_noise(size, 50).convert("RGB").save(stream := io.BytesIO(), "JPEG")
            file = np.array(stream.getvalue(), object)
            for actual, expected in zip(fused(file), picture(file), strict=True):
                assert_same(actual, expected)
        assert_refused(lambda: fused(np.array(b"GIF8", object)), '"decode_jpeg"', "Not a JPEG")
