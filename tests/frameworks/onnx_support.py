"""Builds small ONNX models with nodes of the domain `ophost`, and loads them."""

import contextlib

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import ophost.onnxruntime

ERRORS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.RuntimeException)


def node(op, inputs="x", outputs="y", **attrs):
    """Names are separated by commas, and an empty one is an absent tensor."""
    inputs = inputs.split(",") if inputs else []
    return helper.make_node(op, inputs, outputs.split(","), "the_node", domain="ophost", **attrs)


def declare(name, like):
    """`like` is an array, a dtype with a shape, or None to leave both to inference."""
    if like is None:
        return helper.make_empty_tensor_value_info(name)
    dtype, shape = (like.dtype, like.shape) if isinstance(like, np.ndarray) else like
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model(nodes, inputs, outputs=None, constants=None):
    """Unless they are given, the outputs are the last node's."""
    nodes = nodes if isinstance(nodes, list) else [nodes]
    for number, each in enumerate(nodes[1:]):
        each.name = f"node_{number}"
    outputs = outputs or dict.fromkeys(filter(None, nodes[-1].output))
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(*item) for item in inputs.items()],
        [declare(*item) for item in outputs.items()],
        [onnx.numpy_helper.from_array(x, name) for name, x in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ophost", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def load_with(options, proto):
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def load(host, nodes, inputs, outputs=None, constants=None, **options):
    proto = model(nodes, inputs, outputs, constants)
    return load_with(ophost.onnxruntime.options(host, **options), proto)


def run(host, nodes, outputs=None, **inputs):
    return load(host, nodes, inputs, outputs).run(None, inputs)


@contextlib.contextmanager
def fails(*words):
    """With one of ONNX Runtime's own errors, which has all these words."""
    with pytest.raises(ERRORS) as caught:
        yield
    assert [word for word in words if word not in str(caught.value)] == [], caught.value
