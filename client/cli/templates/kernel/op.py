# ruff: noqa: F821
import ophost


@ophost.kernel
def my_op(x, factor=2.0):
    """Multiplies every element by a factor."""
    y = output_tensor(x.shape, x.dtype)
    for i in range(x.shape[0]):
        for k in range(x.shape[1]):
            y[i, k] = x[i, k] * factor
    return y
