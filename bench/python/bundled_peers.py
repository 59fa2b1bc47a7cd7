"""Each way to set up PyTorch and ONNX Runtime for a case, with the error that it is allowed."""

import itertools
import os

import numpy as np
import onnx
import onnxruntime
import torch

from measure import Contender

COMPILE_FROM_BYTES = 1 << 19  # below this, the compiled function's guards cost more than the op
THREAD_COUNTS = sorted({1, len(os.sched_getaffinity(0))})


def torch_names(arrays):
    tensors = {name: torch.tensor(x) for name, x in arrays.items()}
    return {"torch": torch, "F": torch.nn.functional} | tensors


def reference(case):
    """The expected outputs, as a list."""
    if not case.torch_expressions:
        return onnx_session(case, case.onnx_graphs[0], 1).run(None, case.inputs)
    doubles = {name: x.astype(np.float64) for name, x in (case.inputs | case.constants).items()}
    result = eval(case.torch_expressions[0], torch_names(doubles))
    results = result if isinstance(result, tuple) else [result]
    return [(y.float() if y.is_floating_point() else y).numpy() for y in results]


def torch_contenders(case):
    names, tolerance = torch_names(case.inputs | case.constants), case.peer_tolerance
    for expression, threads in itertools.product(case.torch_expressions, THREAD_COUNTS):
        yield Contender(expression, names, lambda _, n=threads: torch.set_num_threads(n)), tolerance
    if case.torch_expressions and case.inputs["x"].nbytes >= COMPILE_FROM_BYTES:
        arguments = ", ".join(case.inputs)
        function = eval(f"lambda {arguments}: {case.torch_expressions[0]}", dict(names))
        compiled = Contender(
            f"compiled({arguments})",
            names | {"compiled": torch.compile(function, dynamic=False, fullgraph=True)},
            lambda _: torch.set_num_threads(THREAD_COUNTS[-1]),
        )
        yield compiled, tolerance


def onnx_session(case, nodes, threads):
    make, used = onnx.helper, {name for node in nodes for name in node.input}
    inputs = [
        make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in case.inputs.items()
    ]
    outputs = [make.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    constants = [onnx.numpy_helper.from_array(x, n) for n, x in case.constants.items() if n in used]
    graph = make.make_graph(nodes, case.op, inputs, outputs, constants)
    opsets = [make.make_opsetid("", 23), make.make_opsetid("com.microsoft", 1)]
    model = make.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnxruntime_contenders(case, results):
    only = "[0]" if len(results) == 1 else ""
    for nodes, threads in itertools.product(case.onnx_graphs, THREAD_COUNTS):
        session = onnx_session(case, nodes, threads)
        binding, outputs = session.io_binding(), [np.empty(y.shape, y.dtype) for y in results]
        for name, x in case.inputs.items():
            binding.bind_cpu_input(name, x)
        for name, y in zip(nodes[-1].output, outputs, strict=True):
            binding.bind_output(name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        names = {"session": session, "inputs": case.inputs, "binding": binding, "outputs": outputs}
        for call in (
            "session.run(None, inputs)",
            "(session.run_with_iobinding(binding) or outputs)",
        ):
            yield Contender(call + only, names), case.peer_tolerance
