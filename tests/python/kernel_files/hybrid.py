"""Kernels as a MindSpore user writes them. Nothing here is imported or run."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, context, ops
from mindspore.ops import CustomRegOp, DataType, kernel, ms_kernel

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")

SLOPE = 1 / 8

leaky_info = (
    CustomRegOp()
    .input(0, "x")
    .output(0, "y")
    .dtype_format(DataType.F16_Default, DataType.F16_Default)
    .dtype_format(DataType.F32_Default, DataType.F32_Default)
    .target("GPU")
    .get_op_info()
)


@ms_kernel(reg_info=leaky_info, compile_attrs={"enable_auto_fuse": False})
def leaky(x):
    y = output_tensor(x.shape, x.dtype)
    for arg in grid(x.shape):
        y[arg] = x[arg] if x[arg] > 0 else x[arg] * SLOPE
    return y


@kernel
def centred_product(a, b):
    c = output_tensor((a.shape[0], b.shape[1]), "float32")
    mean = allocate((a.shape[0],), "float32", "local")
    with block_realize(mean):
        for i in parallel(a.shape[0]):
            for k in reduce(a.shape[1]):
                mean[i] = mean[i] + float32(a[i, k]) / a.shape[1]
    with attr("tile", 4):
        for i in serial(a.shape[0]):
            for j in vectorize(b.shape[1]):
                c[i, j] = 0.0
                for k in range(a.shape[1]):
                    c[i, j] += (float32(a[i, k]) - mean[i]) * b[k, j]
    return c


@ms.ops.ms_hybrid
def solve_lower(lower, b):
    """Forward substitution, in place."""
    for i in range(b.shape[0]):
        for j in range(i):
            known = lower[i, j] * b[j]
            b[i] -= known
    for i in range(b.shape[0]):
        known = atan2(0.0, 1.0)
        b[i] += known
    return b


class Net(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.op = ops.Custom(leaky)

    def construct(self, x):
        return self.op(x)


if __name__ == "__main__":
    result = Net()(Tensor(np.ones((4, 4), np.float32)))
    while not result.any():
        raise SystemExit(f"got {result!r:>{10}}")
