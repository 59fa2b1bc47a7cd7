"""An op that follows reloads only while its schema stays, since a framework has fixed that."""

from __future__ import annotations

import threading
from typing import Any

from ophost._errors import InvalidArgument
from ophost._op import Op
from ophost._roles import roles_of

# The other keys change no call's dtypes, shapes or writes.
_FIXED_KEYS = ("inputs", "outputs", "attrs", "types", "signatures", "stateful", "infer")

# Any `define` returns only once the connection's graphs have switched, and this one adds no name.
_IDLE_GRAPH = """graph: |
  {"inputs": [{"name": "idle", "dtype": "bool", "shape": []}], "nodes": [], "outputs": ["idle"]}
"""


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if not isinstance(value, dict) or "name" not in value:
        return str(value)
    rest = [
        f" ({k}: {v})" for k, v in value.items() if k not in ("name", "type") and v is not False
    ]
    return f"{value['name']}: {value['type']}{''.join(rest)}"


def difference(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """The first change that a framework would have to know of."""
    for key in _FIXED_KEYS:
        # As text, since a default may be NaN.
        if repr(old.get(key)) != repr(new.get(key)):
            return f'"{key}" was {_written(old.get(key))}, and is {_written(new.get(key))}'
    return None


class PinnedOp(Op):
    """From pin(). `run` is its call."""

    __slots__ = ("_checked", "_followed", "_remedy", "pinned")

    pinned: dict[str, Any]
    """The schema of the last version that was checked."""
    _checked: str | None
    _followed: str | None
    _remedy: str

    def run(self, /, *inputs: Any, **attrs_and_options: Any) -> Any:
        results = self(*inputs, **attrs_and_options)
        if self._served.version != self._checked:
            self.check()
            self._checked = self._served.version
        return results

    def check(self) -> None:
        schema = self.schema
        change = difference(self.pinned, schema)
        if change:
            raise InvalidArgument(
                f'op "{self.name}": a reload changed its schema: {change}. {self._remedy}'
            )
        self.pinned = schema

    def contract(self) -> str:
        """All that a framework has fixed, as text."""
        return repr([*map(self.pinned.get, _FIXED_KEYS), dict(self.attrs)])

    def await_graphs(self) -> None:
        """Graphs switch later than the op. After this they are as new as its last call was."""
        version = self._checked
        if version != self._followed:
            self._connection.define(_IDLE_GRAPH)
            self._followed = version

    def _relearn(self) -> None:
        """It keeps its roles, so a version that would write to another input never runs."""
        self.check()

    def __reduce__(self) -> tuple[Any, ...]:
        return pin, (self.using(), self._remedy)


def pin(op: Op, remedy: str) -> PinnedOp:
    """Binds it again. `remedy` ends the message for a changed schema."""
    self = PinnedOp(
        op._connection, op._graph or op.name, dict(op.attrs), op._choices, threading.local()
    )
    self._attrs, self._choices, self._graph = op._attrs, op._choices, op._graph
    self.pinned, self._remedy = self.schema, remedy
    self._checked = self._followed = None
    self._adopt(roles_of(self.pinned))
    return self


def check_timeout(timeout: object) -> None:
    """A bridge takes it long before the call that would refuse it."""
    if timeout is not None and not (isinstance(timeout, (int, float)) and timeout > 0):
        raise InvalidArgument(f"timeout is {timeout!r}, expected more than 0 seconds")
