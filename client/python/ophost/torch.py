"""Makes an op a PyTorch operator.

ophost.torch.register(host, "scale_rows")
y = torch.ops.ophost.scale_rows(x, w, factor=2.0)
"""

from __future__ import annotations

from ophost import _extras

_extras.require("torch")

from ophost._torch_operator import register  # noqa: E402

__all__ = ["register"]
