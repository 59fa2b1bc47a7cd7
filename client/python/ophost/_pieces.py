"""Cuts a kernel, its helpers and its constants out of a program, as the pieces of one module."""

from __future__ import annotations

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, TypedDict

import numpy as np

from ophost._definitions import Definition, Edit, definition_of, error_at, replacement
from ophost._errors import InvalidArgument
from ophost._intrinsics import CASTS, INTRINSICS
from ophost._kernel import Declaration, declaration_of
from ophost._reference import NUMBERS, UNBOUND, resolve

_TEXT_FILE = "<string>"


class Piece(TypedDict):
    text: str
    file: str
    line: int


def _spelling(number: Any) -> str:
    """An expression of the number's value and type. Python's inf and nan print as intrinsics."""
    if not isinstance(number, np.generic):
        return repr(next(kind for kind in (bool, int, float) if isinstance(number, kind))(number))
    if isinstance(number, np.bool_):
        return f"int8({int(number)}) != 0"
    value = number.astype("int64") if isinstance(number, np.uint64) else number  # it wraps back
    return f"{number.dtype.name}({value.item()!r})"


def _is_number(value: object) -> bool:
    if isinstance(value, np.generic):
        return value.dtype.name in ("bool", *CASTS)
    return isinstance(value, NUMBERS)


def _decorator(declaration: Declaration) -> str:
    """On one line, whatever the program called it and however it made the arguments."""
    arguments = []
    if rows := (declaration.reg_info or {}).get("dtype_format"):
        if not all(
            isinstance(row, (list, tuple))
            and all(isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in row)
            for row in rows
        ):
            raise InvalidArgument(
                f"dtype_format is {rows!r}, expected rows of (dtype, format) pairs"
            )
        table = [[(str(dtype), str(form)) for dtype, form in row] for row in rows]
        arguments.append(f'reg_info={{"dtype_format": {table!a}}}'.replace("'", '"'))
    if declaration.compile_attrs:
        arguments.append(f'compile_attrs={{"all": {repr(dict(declaration.compile_attrs))!a}}}')
    return f"@kernel({', '.join(arguments)})" if arguments else "@kernel"


class _Function:
    """A kernel or a helper, and what each name that it takes from outside stands for."""

    def __init__(self, function: FunctionType, texts: dict[str, str], is_kernel: bool) -> None:
        code = function.__code__
        self.definition = definition_of(function, texts.get(code.co_filename, ""))
        self.uses = [
            node
            for statement in self.definition.node.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Name) and node.id not in code.co_varnames + code.co_cellvars
        ]
        self.locals = code.co_varnames
        self.defaults = [*self._defaults(function, is_kernel)]
        self.meanings = {node.id: self._meaning(node, function) for node in self.uses}

    def _meaning(self, node: ast.Name, function: FunctionType) -> FunctionType | str | None:
        """A helper, a constant's spelling, or None for what the compiler is to judge."""
        value = resolve(function, node.id)
        if value is UNBOUND or value is INTRINSICS.get(node.id, UNBOUND):
            return None
        if declaration_of(value):
            raise self.definition.error(
                node, f'"{node.id}" is a kernel, which cannot be called; a helper has no decorator'
            )
        if isinstance(value, FunctionType):
            return value
        if _is_number(value):
            return _spelling(value)
        if callable(value) or isinstance(value, ModuleType):
            return None
        raise self.definition.error(
            node,
            f'"{node.id}" has type {type(value).__name__}, expected a number or a function; '
            "a tensor comes as a parameter, and a shape or a dtype is written in place",
        )

    def _defaults(self, function: FunctionType, is_kernel: bool) -> Iterator[Edit]:
        """The values that they had at the `def`, whatever their names mean now."""
        arguments = self.definition.node.args
        nodes = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        values = [p.default for p in parameters if p.default is not p.empty]
        if len(nodes) != len(values):
            raise self.definition.error(self.definition.node, "its defaults have been replaced")
        for node, value in zip(nodes, values, strict=True):
            if is_kernel and isinstance(value, np.generic):
                value = value.item()
            if not _is_number(value):
                raise self.definition.error(node, f"the default is {value!r}, expected a number")
            if not (isinstance(node, ast.Constant) and repr(node.value) == _spelling(value)):
                yield replacement(node, _spelling(value))

    def piece(self, name: str, names: dict[tuple[str, object], str]) -> Piece:
        node = self.definition.node
        edits = [self.definition.rename(name), *self.defaults]
        for use in self.uses:
            if (new := names.get((use.id, self.meanings[use.id]), use.id)) != use.id:
                edits.append(replacement(use, new))
        lines = self.definition.edited(edits)[node.lineno - 1 : node.end_lineno]
        return Piece(text="".join(lines), file=self.definition.file, line=node.lineno)


class FunctionSource:
    """The module of a function that is in memory."""

    def __init__(self, declaration: Declaration) -> None:
        self._decorator = _decorator(declaration)
        self._kernel = _Function(declaration.function, declaration.texts, is_kernel=True)
        self.name = self._kernel.definition.node.name
        self._helpers: dict[FunctionType, _Function] = {}
        functions = [self._kernel]
        for caller in functions:
            for meaning in caller.meanings.values():
                if isinstance(meaning, FunctionType) and meaning not in self._helpers:
                    self._helpers[meaning] = _Function(meaning, declaration.texts, is_kernel=False)
                    functions.append(self._helpers[meaning])
        self._names = self._name_all(functions)

    def _name_all(self, functions: list[_Function]) -> dict[tuple[str, object], str]:
        """Several modules and closures become one, so a name with two meanings is changed."""
        uses = dict.fromkeys(use for function in functions for use in function.meanings.items())
        spellings = [meaning for _, meaning in uses if isinstance(meaning, str)]
        spellings += [text for function in functions for _, _, text in function.defaults]
        taken = {self.name, *re.findall(r"\w+", " ".join(spellings))}
        taken |= {name for name, meaning in uses if meaning is None}
        written = {
            name for function in functions for name in (*function.locals, *function.meanings)
        }
        names: dict[tuple[str, object], str] = {}
        for name, meaning in uses:
            if meaning is not None:
                others = (f"{name}_{n}" for n in itertools.count(2))
                free = (other for other in others if other not in taken | written)
                names[name, meaning] = next(free) if name in taken else name
                taken.add(names[name, meaning])
        return names

    def pieces(self, op_name: str) -> list[Piece]:
        pieces = [
            self._helpers[meaning].piece(name, self._names)
            if isinstance(meaning, FunctionType)
            else Piece(text=f"{name} = {meaning}\n", file=f"<the value of {name}>", line=1)
            for (_, meaning), name in self._names.items()
        ]
        kernel = self._kernel.piece(op_name, self._names)
        if kernel["line"] == 1:  # no line is left above it for the decorator
            return [
                *pieces,
                Piece(text=f"{self._decorator}\n", file=kernel["file"], line=1),
                kernel,
            ]
        margin = kernel["text"][: self._kernel.definition.node.col_offset]
        text = f"{margin}{self._decorator}\n{kernel['text']}"
        return [*pieces, Piece(text=text, file=kernel["file"], line=kernel["line"] - 1)]


class TextSource:
    """The text of a file with one kernel."""

    def __init__(self, text: str) -> None:
        text = textwrap.dedent(re.sub("\r\n?", "\n", text.removeprefix("\ufeff")))
        try:
            module = ast.parse(text)
        except SyntaxError as error:
            place = (error.lineno or 1, error.offset or 1, error.text or "")
            raise error_at(_TEXT_FILE, *place, error.msg) from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise InvalidArgument(f"the text cannot be read as Python: {error}") from None
        kernels = [
            node
            for node in module.body
            if isinstance(node, ast.FunctionDef) and any(map(_is_mark, node.decorator_list))
        ]
        if len(kernels) != 1:
            raise InvalidArgument(
                f"the text has {len(kernels)} functions under @kernel, expected 1; "
                "for a file's path, use load()"
            )
        self._definition = Definition(_TEXT_FILE, text, kernels[0])
        self.name = kernels[0].name

    def pieces(self, op_name: str) -> list[Piece]:
        lines = self._definition.edited([self._definition.rename(op_name)])
        return [Piece(text="".join(lines), file=_TEXT_FILE, line=1)]


def _is_mark(decorator: ast.expr) -> bool:
    name = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
    return name.rpartition(".")[2] in ("kernel", "ms_kernel", "ms_hybrid")
