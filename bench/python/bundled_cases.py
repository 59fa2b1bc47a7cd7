"""Calls of the bundled ops, each with the ways to write it for PyTorch and ONNX Runtime."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx.helper import make_node

TOLERANCE = 2e-5
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@dataclass
class Case:
    """The first PyTorch expression, in float64, gives the expected result; else the first graph."""

    op: str
    label: str
    inputs: dict
    torch_expressions: list
    onnx_graphs: list  # each is a list of nodes, and the last node gives the outputs
    attrs: dict = field(default_factory=dict)
    constants: dict = field(default_factory=dict)  # for the peers
    tolerance: float = 0
    peer_tolerance: float = 0


def plain_case(op, inputs, expression, nodes):
    label = f"{op} {list(inputs['x'].shape)}"
    return Case(op, label, inputs, [expression], [nodes], {}, {}, TOLERANCE, TOLERANCE)


def normalizing_cases(rows_shape, tokens_shape):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(rows_shape, np.float32)
    w, b = rng.standard_normal((2, rows_shape[-1]), np.float32)
    hidden = rng.standard_normal(tokens_shape, np.float32)
    mask = np.ones(tokens_shape[:2], np.int64)  # with no padding, nobody can skip work
    return [
        plain_case(
            "softmax", {"x": x}, "torch.softmax(x, -1)", [make_node("Softmax", ["x"], ["y"])]
        ),
        plain_case(
            "layer_norm",
            {"x": x, "w": w, "b": b},
            f"torch.layer_norm(x, {w.shape}, w, b)",
            [make_node("LayerNormalization", ["x", "w", "b"], ["y"])],
        ),
        plain_case(
            "rms_norm",
            {"x": x, "w": w},
            f"torch.rms_norm(x, {w.shape}, w, 1e-5)",
            [make_node("RMSNormalization", ["x", "w"], ["y"])],
        ),
        plain_case(
            "bias_gelu",
            {"x": x, "b": b},
            "F.gelu(x + b)",
            [make_node("BiasGelu", ["x", "b"], ["y"], domain="com.microsoft")],
        ),
        # Normalising makes the division by the count needless, and a matrix product is fastest.
        plain_case(
            "mean_pool",
            {"x": hidden, "mask": mask},
            "F.normalize(torch.bmm(mask.to(x.dtype).unsqueeze(1), x).squeeze(1))",
            [
                make_node("Constant", [], ["axes"], value_ints=[1]),
                make_node("Cast", ["mask"], ["weights"], to=onnx.TensorProto.FLOAT),
                make_node("Unsqueeze", ["weights", "axes"], ["row"]),
                make_node("MatMul", ["row", "x"], ["product"]),
                make_node("Squeeze", ["product", "axes"], ["sums"]),
                make_node("LpNormalization", ["sums"], ["y"]),
            ],
        ),
    ]


def top_k_case(rng, shape, k):
    # No two are equal, since PyTorch orders ties in its own way.
    ranks = rng.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
    x = np.ascontiguousarray((ranks / shape[-1] - 0.5) * 20, np.float32)
    return Case(
        "top_k",
        f"top_k {list(shape)}, k = {k}",
        {"x": x},
        [f"torch.topk(x, {k})"],
        [[make_node("TopK", ["x", "k"], ["values", "indices"])]],
        {"k": k},
        {"k": np.array([k])},
    )


def nms_case(rng, n_classes, n_boxes, score_threshold, most):
    """As a detector gives them: boxes crowd round a few objects, and score only in their class."""
    n_objects = min(n_boxes // 10, 50)
    objects = rng.integers(n_objects, size=n_boxes)
    centres = rng.uniform(0, 640, (n_objects, 2))[objects] + rng.normal(0, 10, (n_boxes, 2))
    halves = rng.uniform(20, 60, (n_objects, 2))[objects] * rng.uniform(0.8, 1.2, (n_boxes, 2))
    boxes = np.concatenate([centres - halves, centres + halves], axis=1)
    scores = rng.random((n_classes, n_boxes)) ** 8 * 0.002
    scores[objects % n_classes, np.arange(n_boxes)] = rng.random(n_boxes) ** 4
    attrs = {
        "max_output_boxes_per_class": most,
        "iou_threshold": 0.5,
        "score_threshold": score_threshold,
    }
    return Case(
        "nms",
        f"nms [1, {n_classes}, {n_boxes}], scores over {score_threshold}",
        {"boxes": boxes[None].astype(np.float32), "scores": scores[None].astype(np.float32)},
        [],  # PyTorch itself has no such op
        [[make_node("NonMaxSuppression", ["boxes", "scores", *attrs], ["y"])]],
        attrs,
        {name: np.array([v], np.int64 if v is most else np.float32) for name, v in attrs.items()},
    )


def chain(*steps):
    """Nodes that each take the last one's output: (operator, further inputs, attributes)."""
    names = ["x", *(f"step{i}" for i in range(1, len(steps))), "y"]
    return [
        make_node(op, [names[i], *more], [names[i + 1]], **attrs)
        for i, (op, more, attrs) in enumerate(steps)
    ]


def resize_case(rng, shape, size):
    """The peers may also resize the bytes, which is faster but rounds to whole grey levels."""
    mean, std = np.reshape([MEAN, STD], (2, 3, 1, 1))
    constants = {
        "factor": (1 / (255 * std)).astype(np.float32),
        "offset": (-mean / std).astype(np.float32),
        "first": np.array([0]),
        "planar": np.array([1, 3, size, size]),
        "packed": np.array([1, size, size, 3]),
    }
    resize = f"F.interpolate(x[None].permute(0, 3, 1, 2){{}}, ({size}, {size}), mode='bilinear')[0]"
    planes = ".to(factor.dtype, memory_format=torch.contiguous_format).mul_(factor).add_(offset)"
    batch, turn = ("Unsqueeze", ["first"], {}), ("Transpose", [], {"perm": [0, 3, 1, 2]})
    cast = ("Cast", [], {"to": onnx.TensorProto.FLOAT})
    planar, packed = (("Resize", ["", "", to], {"mode": "linear"}) for to in ("planar", "packed"))
    rest = ("Mul", ["factor"], {}), ("Add", ["offset"], {}), ("Squeeze", ["first"], {})
    return Case(
        "resize_normalize",
        f"resize_normalize {list(shape)} to {size}",
        {"x": rng.integers(256, size=shape, dtype=np.uint8)},
        [resize.format(widen) + planes for widen in (".to(factor.dtype)", "")],
        [chain(batch, turn, cast, planar, *rest), chain(batch, packed, turn, cast, *rest)],
        {"height": size, "width": size, "mean": MEAN, "std": STD},
        constants,
        TOLERANCE,
        2 / 255 / min(STD),
    )


def image_and_ranking_cases():
    rng = np.random.default_rng(0)
    return [
        top_k_case(rng, (1, 1000), 5),
        top_k_case(rng, (1, 128256), 50),
        top_k_case(rng, (32, 50257), 50),
        top_k_case(rng, (4096, 64), 8),
        nms_case(rng, 1, 100, 0.05, 100),
        nms_case(rng, 80, 8400, 0.25, 100),
        nms_case(rng, 80, 8400, 0.001, 100),
        nms_case(rng, 1, 6000, 0.0, 1000),
        resize_case(rng, (64, 64, 3), 32),
        resize_case(rng, (480, 640, 3), 224),
        resize_case(rng, (1080, 1920, 3), 640),
    ]
