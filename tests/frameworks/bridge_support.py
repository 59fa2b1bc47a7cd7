"""What the tests of the PyTorch and TensorFlow bridges share."""

from pathlib import Path

from support import MODEL_OPS, OPS

BRIDGE_OPS = Path(__file__).parent / "ops"
PLUGINS = [BRIDGE_OPS, OPS, MODEL_OPS]

SWISH = """
@kernel
def swish(x, gain, beta=1.0):
    y = output_tensor(x.shape, x.dtype)
    for i in range(x.shape[0]):
        for k in range(x.shape[1]):
            y[i, k] = gain[k] * x[i, k] * sigmoid(beta * x[i, k])
    return y
"""

_TIMES = """
#include <stdint.h>
void times(float *x, float *y, int64_t n)
{ while (n--) { y[n] = FACTOR * x[n]; if (WRITES) x[n] = -1; } }
void slope(const float *dy, float *dx, int64_t n) { while (n--) dx[n] = FACTOR * dy[n]; }
"""


def in_place_slope(factor):
    """As times(), with a gradient that writes over the upstream one."""
    manifest = times(factor)
    slope = manifest["ops"]["slope"]
    slope["inputs"]["dy"] = {"type": "float32[N]", "mutable": True}
    slope |= {"outputs": {"dx": {"inplace": "dy"}}, "args": "ptr dy, ptr dy, int64 N"}
    return manifest


def times(factor, *, output="float32[N]", mutable=False):
    """A manifest for the op `times` and its gradient."""
    x = {"type": "float32[N]", "mutable": mutable}
    return {
        "code": _TIMES,
        "constants": {"FACTOR": factor, "WRITES": int(mutable)},
        "ops": {
            "times": {
                "inputs": {"x": x},
                "outputs": {"y": output},
                "args": "ptr x, ptr y, int64 N",
                "gradient": "slope",
            },
            "slope": {
                "inputs": {"x": "float32[N]", "dy": "float32[N]"},
                "outputs": {"dx": "float32[N]"},
                "args": "ptr dy, ptr dx, int64 N",
            },
        },
    }
