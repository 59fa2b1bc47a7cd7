"""Random graphs: fused, unfused and in NumPy, and their gradients in PyTorch.

OPHOST_TEST_SEEDS=100-2000 runs those seeds.
"""

import numpy as np
import pytest
import torch

from kernel_support import needs_cuda, seeds
from ophost import graph
from random_graphs import RandomGraph, lazy_table, torch_table


def check(host, seed, device):
    case = RandomGraph(seed, smooth=seed % 2)
    print(*case.steps, case.outputs, sep="\n")
    inputs = [*map(graph.lazy, case.inputs)]
    outputs, expected = case.run(lazy_table(host), inputs), case.expected
    if case.smooth:
        rng = np.random.default_rng(seed)
        upstream = [rng.normal(size=y.shape) for y in expected]
        tensors = [torch.tensor(x, requires_grad=True) for x in case.inputs]
        results = case.run(torch_table(), tensors)
        gradients = torch.autograd.grad(
            results, tensors, [*map(torch.tensor, upstream)], materialize_grads=True
        )
        outputs += graph.grad(outputs, inputs, upstream)
        expected += [g.numpy() for g in gradients]
    assert [(y.dtype, y.shape) for y in outputs] == [(y.dtype, y.shape) for y in expected]
    tolerance = 1e-9 if case.smooth else 0
    for fuse in True, False:
        for actual, values in zip(
            host.evaluate(outputs, fuse=fuse, device=device), expected, strict=True
        ):
            np.testing.assert_allclose(
                actual, values, tolerance, tolerance, strict=True, err_msg=f"{fuse=}"
            )


@seeds(0, 15)
def test_on_the_cpu(host, seed):
    check(host, seed, "cpu")


@seeds(16, 19)
def test_on_opencl(device_host, seed):
    check(device_host, seed, "opencl")


@needs_cuda
@seeds(20, 21)
def test_on_cuda(device_host, seed):
    check(device_host, seed, "cuda")


@pytest.mark.parametrize("smooth", [False, True])
def test_the_graphs_use_every_kind_of_step(smooth):
    used = {
        op for seed in range(smooth, 16, 2) for op, *_ in RandomGraph(seed, smooth=smooth).steps
    }
    assert used >= {
        "add",
        "where",
        "leaky",
        "reduce",
        "split",
        "concat",
        "soften" if smooth else "copy",
    }
