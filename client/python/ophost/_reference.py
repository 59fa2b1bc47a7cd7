"""Runs a kernel as plain Python: its own code, with the intrinsics among its globals."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

import numpy as np

from ophost._intrinsics import INTRINSICS, KernelArray, as_tensor
from ophost._kernel import declaration_of

UNBOUND = object()
NUMBERS = (int, float, np.bool_, np.integer, np.floating)


def resolve(function: FunctionType, name: str) -> Any:
    """What a name that is not local means in a kernel or a helper, or UNBOUND."""
    value = UNBOUND
    if name in function.__code__.co_freevars:
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        with contextlib.suppress(ValueError):  # it is not assigned yet
            value = cell.cell_contents
    else:
        value = function.__globals__.get(name, UNBOUND)
    if name not in INTRINSICS:
        return value
    if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
        return value
    is_constant = isinstance(value, NUMBERS) and repr(value) != repr(INTRINSICS[name])
    return value if is_constant else INTRINSICS[name]


def _helpers(function: FunctionType) -> Iterator[tuple[str, FunctionType]]:
    for name in (*function.__code__.co_names, *function.__code__.co_freevars):
        value = resolve(function, name)
        is_own = isinstance(value, FunctionType) and value is not INTRINSICS.get(name)
        if is_own and declaration_of(value) is None:
            yield name, value


def reach(function: FunctionType) -> list[FunctionType]:
    """The function, and every helper that it may call."""
    found = [function]
    for caller in found:
        found += {helper for _, helper in _helpers(caller)}.difference(found)
    return found


def _with_intrinsics(kernel: FunctionType) -> FunctionType:
    """Made for each call, since Python too looks a global up when it is used."""
    copies = {}
    for function in reach(kernel):
        code = function.__code__
        meanings = {name: resolve(function, name) for name in INTRINSICS}
        values = [resolve(function, name) for name in code.co_freevars]
        cells = tuple(CellType() if value is UNBOUND else CellType(value) for value in values)
        copy = FunctionType(
            code, function.__globals__ | meanings, None, function.__defaults__, cells
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        copies[function] = copy
    for function, copy in copies.items():
        cell_of = dict(zip(copy.__code__.co_freevars, copy.__closure__ or (), strict=True))
        for name, helper in _helpers(function):
            if name in cell_of:
                cell_of[name].cell_contents = copies[helper]
            else:
                copy.__globals__[name] = copies[helper]
    return copies[kernel]


def _attribute(parameter: inspect.Parameter, given: Any) -> bool | int | float:
    """A Python number, and so a weak one, of the attribute's type."""
    default, value = (
        x.item() if isinstance(x, np.generic) else x for x in (parameter.default, given)
    )
    kind = next((k for k in (bool, int, float) if isinstance(default, k)), None)
    if kind is None:
        raise TypeError(f'the default of "{parameter.name}" is {default!r}, expected a number')
    if parameter.annotation in (float, "float"):
        kind = float
    takes = (int, float) if kind is float else (kind,)
    if not isinstance(value, takes) or isinstance(value, bool) != (kind is bool):
        raise TypeError(f'attribute "{parameter.name}" is {given!r}, expected {kind.__name__}')
    result: bool | int | float = kind(value)
    return result


class _DivisionLog:
    """NumPy gives 0 where the op fails, and tells that from a float's `/` only in its words."""

    def write(self, message: str) -> None:
        if "floor_divide" in message or "remainder" in message:
            text = "// or % by zero, which on integers fails the compiled kernel"
            warnings.warn(text, RuntimeWarning, stacklevel=2)


def run(function: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    signature = inspect.signature(function, follow_wrapped=False)
    call = signature.bind(*arguments, **keywords)
    call.apply_defaults()
    given = {}
    for name, parameter in signature.parameters.items():
        value = call.arguments[name]
        if parameter.default is parameter.empty:
            call.arguments[name] = as_tensor(name, value)
            given[id(call.arguments[name])] = value
        else:
            call.arguments[name] = _attribute(parameter, value)

    with np.errstate(all="ignore", divide="log", call=_DivisionLog()):
        returned = _with_intrinsics(function)(*call.args, **call.kwargs)

    tensors = returned if isinstance(returned, tuple) else (returned,)
    if not all(isinstance(tensor, KernelArray) for tensor in tensors):
        raise TypeError(f"{function.__name__} returned {returned!r}, expected only tensors")
    results = tuple(given.get(id(tensor), np.asarray(tensor)) for tensor in tensors)
    return results[0] if len(results) == 1 else results
