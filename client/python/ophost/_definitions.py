"""Finds the `def` that a function was made from, and makes sure that it is still the same."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import NamedTuple

from ophost._errors import BuildError, InvalidArgument

Edit = tuple[tuple[int, int], tuple[int, int], str]
"""From and to, each a line and a byte in it, and the new text."""


class Definition(NamedTuple):
    file: str
    text: str  # of the whole file
    node: ast.FunctionDef

    def rename(self, name: str) -> Edit:
        line = self.text.encode().splitlines()[self.node.lineno - 1]
        start = line.find(self.node.name.encode(), self.node.col_offset + len("def"))
        if start < 0:
            raise self.error(self.node, "write the function's name in ASCII, on the line of `def`")
        end = start + len(self.node.name.encode())
        return (self.node.lineno, start), (self.node.lineno, end), name

    def edited(self, edits: Iterable[Edit]) -> list[str]:
        """The file's lines. An edit keeps their numbers, so one over several is in brackets."""
        lines = self.text.encode().splitlines(keepends=True)
        for (first, start), (last, end), new in sorted(edits, reverse=True):
            text = lines[first - 1][:start] + new.encode() + b"\n" * (last - first)
            lines[first - 1 : last] = (text + lines[last - 1][end:]).splitlines(keepends=True)
        return [line.decode() for line in lines]

    def error(self, node: ast.expr | ast.stmt, cause: str) -> BuildError:
        line = self.text.encode().splitlines()[node.lineno - 1]
        column = len(line[: node.col_offset].decode()) + 1
        return error_at(self.file, node.lineno, column, line.decode(), cause)


def error_at(file: str, line: int, column: int, text: str, cause: str) -> BuildError:
    margin = "".join(c if c == "\t" else " " for c in text[: column - 1])
    return BuildError(f"{file}:{line}:{column}: {cause}\n{text.rstrip()}\n{margin}^")


def replacement(node: ast.expr, text: str) -> Edit:
    assert node.end_lineno is not None and node.end_col_offset is not None
    return (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset), text


def current_text(function: FunctionType) -> str:
    """Of the function's file, or of its cell in a notebook. It is empty if there is none."""
    linecache.checkcache(function.__code__.co_filename)
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def definition_of(function: FunctionType, earlier_text: str) -> Definition:
    code = function.__code__
    if code.co_name == "<lambda>":
        raise InvalidArgument(
            f"{code.co_filename}:{code.co_firstlineno}: a lambda cannot be compiled; use def"
        )
    text = earlier_text
    node = _find(code, text) or _find(code, text := current_text(function))
    if node:
        return Definition(code.co_filename, text, node)
    if text or earlier_text:
        raise InvalidArgument(
            f'{code.co_filename} no longer holds the source of "{code.co_name}" as it runs; '
            "import it again"
        )
    raise InvalidArgument(
        f'Python has kept no source for "{code.co_name}", from {code.co_filename}; '
        "put it in a file or a notebook, or give compile() the text"
    )


@functools.lru_cache(maxsize=256)
def _find(code: CodeType, text: str) -> ast.FunctionDef | None:
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError):
        return None
    for statement in module.body:
        for node in ast.walk(statement):
            if (
                isinstance(node, ast.FunctionDef)
                and node.name == code.co_name
                and min([node.lineno, *(d.lineno for d in node.decorator_list)])
                == code.co_firstlineno
            ):
                # A notebook compiles each statement alone, which can give other bytecode.
                bodies = (module.body, [statement])
                return node if any(_gives(body, code) for body in bodies) else None
    return None


def _gives(body: list[ast.stmt], code: CodeType) -> bool:
    if "@pytest_ar" in code.co_names:  # pytest has rewritten its asserts, so nothing would match
        return True
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | code.co_flags & __future__.annotations.compiler_flag
    try:
        module = compile(ast.Module(body, []), code.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    return _essence(code) in map(_essence, _nested(module))


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _essence(code: CodeType) -> tuple[object, ...]:
    """`==` on code would also compare columns, and find no NaN equal."""
    constants = [_essence(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    names = (code.co_name, code.co_names, code.co_varnames, code.co_freevars)
    return code.co_firstlineno, code.co_argcount, code.co_code, constants, names
