"""Makes an op, or a fused function, a differentiable TensorFlow function.

scale_rows = ophost.tensorflow.wrap(host.ops.scale_rows)
y = scale_rows(x, w, factor=2.0)
"""

from __future__ import annotations

from ophost import _extras

_extras.require("tensorflow")

from ophost._tensorflow_function import wrap  # noqa: E402

__all__ = ["wrap"]
