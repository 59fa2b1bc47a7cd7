"""The bundled ops against ONNX Runtime and PyTorch, through a daemon, on each vector path."""

import itertools
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import helper
from torch.nn import functional

import ophost

CPU_FLAGS = {"portable": [], "avx2": ["avx2", "fma"], "avx512": ["avx512f"]}
FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
SPECIALS = [np.nan, -np.nan, np.inf, -np.inf]
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def connect_within(vectors, folder):
    if not set(CPU_FLAGS[vectors]) <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip(f"this CPU has no {vectors}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPHOST_VECTORS", vectors)
        patch.setenv("CC", "/no/such/compiler")
        return ophost.connect(plugins=[folder])


@pytest.fixture(scope="module", params=CPU_FLAGS)
def ops(request, tmp_path_factory):
    with connect_within(request.param, tmp_path_factory.mktemp("no_plugins")) as host:
        yield host.ops


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_onnx(operator, inputs, n_outputs=1, **attrs):
    """An input of None is absent."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feed = {name: x for name, x in zip(names, inputs, strict=True) if name}
    outputs = [f"y{i}" for i in range(n_outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, **attrs)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def spoil(rng, x, count):
    x.flat[rng.integers(max(x.size, 1), size=min(count, x.size))] = rng.choice(SPECIALS, count)
    return x


def assert_rounded(actual, exact, dtype):
    """Within the error of the arithmetic, and one rounding to the dtype."""
    assert actual.dtype == dtype
    error = 1e-14 if dtype == torch.float64 else 4e-6
    relative = error + torch.finfo(dtype).eps / 2
    torch.testing.assert_close(actual.double(), exact, rtol=relative, atol=error, equal_nan=True)


def test_the_limit_on_vectors_reaches_the_worker(tmp_path, rng):
    x, results = rng.standard_normal((50, 1000), np.float32), set()
    for vectors in CPU_FLAGS:
        with connect_within(vectors, tmp_path) as host:
            results.add(host.ops.softmax(x).tobytes())
    assert len(results) == len(CPU_FLAGS)  # each adds in its own order


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("n_specials", [0, 4])
def test_softmax_and_the_norms_match_pytorch_on_every_axis(ops, rng, dtype, n_specials):
    for shape in [(1,), (83,), (5, 3, 37), (2, 7, 1, 1), (3, 130, 259), (0, 4), (4, 0), (2, 0, 3)]:
        x = torch.tensor(spoil(rng, rng.normal(1, 3, shape), n_specials)).to(dtype)
        for axis in range(-len(shape), len(shape)):
            scale, bias = torch.tensor(rng.uniform(-1, 1, (2, *shape[axis:]))).to(dtype)
            wide, row = x.double(), shape[axis:]
            assert_rounded(ops.softmax(x, axis=axis), torch.softmax(wide, axis), dtype)
            exact = functional.layer_norm(wide, row, scale.double())
            assert_rounded(ops.layer_norm(x, scale, axis=axis), exact, dtype)
            assert_rounded(ops.layer_norm(x, scale, bias, axis=axis), exact + bias, dtype)
            exact = functional.rms_norm(wide, row, scale.double(), 0.5)
            assert_rounded(ops.rms_norm(x, scale, axis=axis, epsilon=0.5), exact, dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_bias_gelu_and_mean_pool_match_pytorch(ops, rng, dtype):
    for shape in [(1, 1, 1), (4, 9, 83), (2, 130, 600), (0, 2, 3), (2, 0, 3), (2, 3, 0)]:
        x = torch.tensor(spoil(rng, rng.normal(0, 2, shape), 3)).to(dtype)
        bias, mask = (
            torch.tensor(rng.normal(size=shape[2])).to(dtype),
            rng.integers(2, size=shape[:2]),
        )
        total = x.double() + bias
        assert_rounded(ops.bias_gelu(x, bias), total * torch.special.ndtr(total), dtype)
        weights = torch.tensor(mask).double()[..., None]
        mean = (x.double() * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        assert_rounded(ops.mean_pool(x, mask, normalize=False), mean, dtype)
        assert_rounded(ops.mean_pool(x, mask), functional.normalize(mean), dtype)


def test_softmax_keeps_float64s_precision_in_its_smallest_results(ops):
    x = torch.linspace(-700, 0, 20001, dtype=torch.float64)
    torch.testing.assert_close(ops.softmax(x), torch.softmax(x, 0), rtol=1e-14, atol=0)


@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_axis_means_what_it_does_in_onnx(ops, rng, axis):
    x = rng.standard_normal((3, 4, 5, 19), np.float32)
    scale, bias = rng.standard_normal((2, *x.shape[axis:]), np.float32)
    for op, operator, inputs in [
        (ops.softmax, "Softmax", [x]),
        (ops.layer_norm, "LayerNormalization", [x, scale, bias]),
        (ops.rms_norm, "RMSNormalization", [x, scale]),
    ]:
        [expected] = run_onnx(operator, inputs, axis=axis)
        np.testing.assert_allclose(op(*inputs, axis=axis), expected, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_matches_onnx_runtime_with_ties(ops, rng, dtype, largest):
    for shape, k, axis in [
        ((1,), 1, 0),
        ((3, 1001), 5, -1),
        ((40, 9001), 300, 1),
        ((70, 9), 2, -1),
        ((2, 21, 77), 1, 1),
        ((33, 2, 5), 33, -3),
        ((4, 7), 0, 1),
        ((0, 7), 3, 1),
    ]:
        x = rng.integers(-shape[axis], shape[axis], shape).astype(dtype)
        expected = run_onnx("TopK", [x, np.array([k])], 2, axis=axis, largest=largest)
        actual = ops.top_k(x, k=k, axis=axis, largest=largest)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_ranks_nan_above_infinity_as_pytorch_does(ops, rng, dtype, largest):
    x = torch.tensor(spoil(rng, rng.normal(size=(19, 2500)).round(1), 300)).to(dtype)
    for k, axis in [(1, 1), (12, 1), (2500, 1), (3, 0), (19, 0)]:
        expected = torch.sort(x, dim=axis, descending=largest, stable=True)
        actual = ops.top_k(x, k=k, axis=axis, largest=largest)
        expected = [y.narrow(axis, 0, k) for y in expected]
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_top_k_tells_apart_integers_that_no_float_does(ops, rng):
    bases = rng.choice([-(2**63), -5000, 2**31 - 5000, 2**62, 2**63 - 10001], (6, 1))
    x = torch.tensor(bases + rng.integers(10001, size=(6, 5000)))
    expected = [y[:, :40] for y in torch.sort(x, descending=True, stable=True)]
    torch.testing.assert_close(ops.top_k(x, k=40), expected, rtol=0, atol=0)


def assert_nms_matches(ops, boxes, scores, most, iou, floor, centred):
    limits = [np.array([most]), np.float32([iou]), np.float32([floor])]
    [expected] = run_onnx("NonMaxSuppression", [boxes, scores, *limits], center_point_box=centred)
    attrs = {"max_output_boxes_per_class": most, "iou_threshold": iou, "score_threshold": floor}
    actual = ops.nms(boxes, scores, **attrs, center_point_box=centred)
    np.testing.assert_array_equal(actual, expected, strict=True)
    return len(actual)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("n_specials", [0, 20])
def test_nms_matches_onnx_runtime(ops, rng, centred, n_specials):
    """Coordinates are tenths, so that IoUs fall within a rounding of the threshold."""
    limits = [(5, 0.5, 0.3), (2**62, 0.25, -np.inf), (70, 0, 0), (9, 1, 0.5), (40, 1 / 3, -1)]
    for (batch, n_classes, n), limit in itertools.product([(2, 3, 37), (2, 33, 2101)], limits):
        boxes = spoil(rng, rng.integers(-1, 9, (batch, n, 4)).astype("f4") / 10, n_specials)
        scores = spoil(
            rng, rng.integers(-9, 99, (batch, n_classes, n)).astype("f4") / 100, n_specials
        )
        assert assert_nms_matches(ops, boxes, scores, *limit, centred) > batch * n_classes


@pytest.mark.parametrize(
    ("shape", "most", "floor"),
    [((2, 2, 9), most, 0) for most in (0, -1)]
    + [((2, 2, 9), 5, floor) for floor in (1, np.inf, np.nan)]
    + [(shape, 5, 0) for shape in [(0, 2, 9), (2, 0, 9), (2, 2, 0)]],
)
def test_nms_may_keep_nothing(ops, shape, most, floor):
    boxes = np.ones((shape[0], shape[2], 4), "f4")
    assert assert_nms_matches(ops, boxes, np.ones(shape, "f4"), most, 0.5, floor, 0) == 0


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((480, 641, 3), (224, 224)),
        ((37, 23, 3), (101, 83)),
        ((9, 17, 3), (9, 17)),
        ((1, 1, 3), (5, 4)),
        ((31, 29, 1), (1, 1)),
        ((31, 29, 2), (64, 7)),
        ((31, 29, 4), (7, 65)),
        ((12, 40, 7), (19, 33)),
    ],
)
def test_resize_normalize_matches_pytorch_and_onnx_runtime(ops, rng, shape, size):
    image = rng.integers(256, size=shape, dtype=np.uint8)
    mean, std = rng.uniform(0.2, 0.6, (2, shape[2], 1, 1))
    attrs = {"mean": mean.ravel().tolist(), "std": std.ravel().tolist()}
    actual = ops.resize_normalize(image, height=size[0], width=size[1], **attrs)
    planes = image.transpose(2, 0, 1)[None] / 255
    resized = functional.interpolate(torch.tensor(planes), size, mode="bilinear").numpy()
    np.testing.assert_allclose(
        actual, ((resized[0] - mean) / std).astype("f4"), 0, 5e-6, strict=True
    )
    # ONNX Runtime works out its coordinates in float32.
    sizes = np.array([1, shape[2], *size])
    [resized] = run_onnx("Resize", [planes.astype("f4"), None, None, sizes], mode="linear")
    np.testing.assert_allclose(actual, (resized[0] - mean) / std, 0, 5e-4)


def test_resize_normalize_takes_one_mean_for_all_and_follows_nan_and_infinity(ops):
    image = np.full((2, 2, 4), 255, np.uint8)
    actual = ops.resize_normalize(image, height=1, width=19, mean=[0], std=[2, 0, np.inf, np.nan])
    np.testing.assert_allclose(actual[:, 0].T, [[0.5, np.inf, 0, np.nan]] * 19, 1e-6)
    assert ops.resize_normalize(image, height=0, width=3, mean=[0], std=[1]).shape == (4, 0, 3)


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


BOXES = [ones(1, 5, 4), ones(1, 2, 5)]
LIMITS = {"max_output_boxes_per_class": 3, "iou_threshold": 0.5, "score_threshold": 0}
IMAGE, RESIZE = [ones(4, 4, 3, dtype="u1")], {"height": 2, "width": 2, **IMAGENET}


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "cause"),
    [
        ("softmax", [ones(2, 3)], {"axis": 2}, "axis"),
        ("softmax", [ones(2, 3, dtype="i4")], {}, "int32"),
        ("layer_norm", [ones(2, 3, 4), ones(4)], {"axis": 1}, "scale"),
        ("layer_norm", [ones(2, 3, 4), ones(3, 4), ones(4, 3)], {"axis": 1}, "bias"),
        ("layer_norm", [ones(2, 4), ones(4, dtype="f2")], {}, "scale.*float16"),
        ("rms_norm", [ones(2, 3, 4), ones(3, 4)], {}, "scale"),
        ("top_k", [ones(2, 3)], {"k": 4}, "k"),
        ("top_k", [ones(2, 3)], {"k": -1}, "k"),
        ("top_k", [ones(2, 3)], {"k": 3, "axis": 0}, "k"),
        ("top_k", [ones(2, 3)], {"k": 1, "axis": -3}, "axis"),
        ("nms", [ones(1, 4, 4), BOXES[1]], LIMITS, "scores"),
        ("nms", BOXES, LIMITS | {"iou_threshold": 1.5}, "iou_threshold"),
        ("nms", BOXES, LIMITS | {"iou_threshold": np.nan}, "iou_threshold"),
        ("nms", BOXES, LIMITS | {"center_point_box": 2}, "center_point_box"),
        ("resize_normalize", IMAGE, RESIZE | {"mean": [0, 0]}, "mean"),
        ("resize_normalize", IMAGE, RESIZE | {"std": []}, "std"),
        ("resize_normalize", IMAGE, RESIZE | {"width": -1}, "width"),
        ("resize_normalize", [ones(0, 4, 3, dtype="u1")], RESIZE, "H"),
    ],
)
def test_a_call_that_makes_no_sense_is_refused_with_its_cause(host, op, inputs, attrs, cause):
    with pytest.raises(ophost.InvalidArgument, match=rf"\b{cause}\b"):
        host.op(op)(*inputs, **attrs)


def test_the_examples_in_the_manual_run(daemon, monkeypatch):
    monkeypatch.setenv("OPHOST_ADDRESS", str(daemon))
    page = (Path(__file__).parents[2] / "docs/bundled-ops.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    assert len(examples) == 3
    exec("\n".join(examples), {})
