"""What must be known of an op's schema to read the arguments of a call."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, Final, NamedTuple


class Skip(enum.Enum):
    """The type of SKIP, which in `out` says that an optional output is not wanted."""

    SKIP = enum.auto()

    def __repr__(self) -> str:
        return "ophost.SKIP"


SKIP: Final = Skip.SKIP


class Roles(NamedTuple):
    """Each number has a bit for each input, or output, of that role."""

    lists: int
    strings: int  # it may be of dtype bytes
    mutables: int
    list_outputs: int
    values: int
    stateful: bool
    names: dict[str, list[str]]  # of each "input" and "output"

    def subject(self, role: str, index: int) -> str:
        names = self.names[role]
        return f'{role} "{names[index]}"' if index < len(names) else f"{role} {index}"


def roles_of(schema: dict[str, Any]) -> Roles:
    def bits(role: str, test: Callable[[dict[str, Any]], object]) -> int:
        return sum(1 << index for index, tensor in enumerate(schema[role]) if test(tensor))

    return Roles(
        lists=bits("inputs", lambda tensor: tensor.get("list")),
        strings=bits("inputs", lambda tensor: "bytes" in dtypes_of(schema, tensor)),
        mutables=bits("inputs", lambda tensor: tensor.get("mutable")),
        list_outputs=bits("outputs", lambda tensor: tensor.get("list")),
        values=bits("inputs", lambda tensor: tensor.get("values")),
        stateful=bool(schema.get("stateful")),
        names={role: [t["name"] for t in schema[f"{role}s"]] for role in ("input", "output")},
    )


def dtypes_of(schema: dict[str, Any], tensor: dict[str, Any]) -> list[str]:
    word = tensor["type"].partition("[")[0].strip()
    cells = (row.get(tensor["name"]) for row in schema.get("signatures", ()))
    return [*schema["types"].get(word, [word]), *(cell.split()[0] for cell in cells if cell)]
