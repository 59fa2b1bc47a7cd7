"""The decorator `kernel`. The rest is imported on its first use, to keep `import ophost` fast."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, overload

from ophost._errors import InvalidArgument


class Declaration:
    """What the decorator was given, and the files as they were then."""

    def __init__(
        self,
        function: FunctionType,
        reg_info: Mapping[str, Any] | None,
        compile_attrs: Mapping[str, Any] | None,
        texts: dict[str, str],
    ) -> None:
        self.function = function
        self.reg_info = reg_info
        self.compile_attrs = compile_attrs
        self.texts = texts


def declaration_of(function: object) -> Declaration | None:
    found: Declaration | None = getattr(function, "_ophost_declaration", None)
    # functools.wraps copies the attribute to a wrapper, which computes something else.
    return found if found and getattr(function, "__wrapped__", None) is found.function else None


def declare(
    function: object,
    reg_info: Mapping[str, Any] | None = None,
    compile_attrs: Mapping[str, Any] | None = None,
) -> Declaration:
    from ophost._definitions import current_text
    from ophost._reference import reach

    if earlier := declaration_of(function):
        reg_info = reg_info or earlier.reg_info
        compile_attrs = compile_attrs or earlier.compile_attrs
        return Declaration(earlier.function, reg_info, compile_attrs, earlier.texts)
    if not isinstance(function, FunctionType):
        raise InvalidArgument(f"the kernel has type {type(function).__name__}, expected a function")
    texts = {f.__code__.co_filename: current_text(f) for f in reach(function)}
    return Declaration(function, reg_info, compile_attrs, texts)


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    reg_info: Mapping[str, Any] | None = None,
    compile_attrs: Mapping[str, Any] | None = None,
) -> Callable[..., Any]: ...
@overload
def kernel(
    *, reg_info: Mapping[str, Any] | None = None, compile_attrs: Mapping[str, Any] | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    reg_info: Mapping[str, Any] | None = None,
    compile_attrs: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Marks a function in the kernel language, which Host.compile makes an op of.

    The result runs as plain Python on NumPy arrays, and needs no import for the intrinsics.
    `reg_info` is MindSpore's dict, whose "dtype_format" has the only dtypes that the op takes.
    """
    for name, value in (("reg_info", reg_info), ("compile_attrs", compile_attrs)):
        if not isinstance(value, (Mapping, type(None))):
            raise InvalidArgument(f"{name} has type {type(value).__name__}, expected a dict")
    if function is None:
        return functools.partial(kernel, reg_info=reg_info, compile_attrs=compile_attrs)

    from ophost._reference import run

    declaration = declare(function, reg_info, compile_attrs)

    @functools.wraps(declaration.function)
    def reference(*arguments: Any, **keywords: Any) -> Any:
        return run(declaration.function, arguments, keywords)

    vars(reference)["_ophost_declaration"] = declaration
    return reference
