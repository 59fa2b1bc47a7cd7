"""Says which extra to install when a bridge's framework is missing."""

from __future__ import annotations

import importlib.util


def require(framework: str) -> None:
    """The extra has the name of the framework's package."""
    if importlib.util.find_spec(framework) is None:
        raise ModuleNotFoundError(
            f"ophost.{framework} needs the package {framework}: pip install 'ophost[{framework}]'",
            name=framework,
        )
