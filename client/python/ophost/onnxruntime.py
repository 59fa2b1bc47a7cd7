"""Session options under which ONNX Runtime runs nodes of the domain `ophost` as ops.

session = onnxruntime.InferenceSession("model.onnx", ophost.onnxruntime.options(host))
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ophost import _extras, _native
from ophost._errors import InvalidArgument, Unavailable
from ophost._host import _NUMBERS, Host

_extras.require("onnxruntime")

import onnxruntime  # noqa: E402

__all__ = ["DOMAIN", "check", "library_path", "options"]

DOMAIN = "ophost"

_PIECE_LENGTH = 2048  # ONNX Runtime limits the length of an entry
_CALL_OPTIONS = ("timeout", "device")


class _Options(onnxruntime.SessionOptions):  # type: ignore[misc]
    host: Host  # whose private daemon must last until a session has connected to it


def library_path() -> str:
    """The custom-op library, for `register_custom_ops_library` in any language."""
    path = Path(_native.__file__).with_name("libophost_onnxruntime.so")
    if not path.exists():
        raise Unavailable(
            "this build of ophost leaves out the ONNX Runtime bridge, since it had no "
            "onnxruntime_c_api.h: install a wheel from `make wheel`, or build again with "
            "$OPHOST_ONNXRUNTIME set to a prefix that has the headers of ONNX Runtime 1.24 or later"
        )
    return os.fspath(path)


def options(host: Host, *, timeout: float | None = None, shared_memory: bool = False) -> Any:
    """New SessionOptions with every op that the host has now, its definitions included.

    `timeout` is the deadline of each node's call, in seconds. With `shared_memory`, the tensors of
    a run are not copied to and from the worker, and a faulty op can read and spoil all of them.
    """
    if not isinstance(host, Host):
        raise InvalidArgument(f"host is {host!r}, expected what ophost.connect() returns")
    if timeout is not None and not (isinstance(timeout, _NUMBERS) and timeout > 0):
        raise InvalidArgument(f"timeout is {timeout!r}, expected seconds above 0")
    if not isinstance(shared_memory, bool):
        raise InvalidArgument(f"shared_memory is {shared_memory!r}, expected True or False")
    library, connection = library_path(), host._connection
    entries: dict[str, str | bytes] = {
        "address": os.fsencode(host.address),
        "shared_memory": str(int(shared_memory)),
    }
    if timeout is not None:
        entries["timeout"] = repr(float(timeout))
    if connection.target.wait:
        entries["wait"] = repr(max(float(connection.target.wait), 0.0))
    manifests = json.dumps([*connection.definitions.values()])
    for number, start in enumerate(range(0, len(manifests), _PIECE_LENGTH)):
        entries[f"definitions.{number}"] = manifests[start : start + _PIECE_LENGTH]

    made = _Options()
    made.host = host
    for key, value in entries.items():
        made.add_session_config_entry(f"ophost.{key}", value)
    made.register_custom_ops_library(library)
    return made


def check(host: Host, model: Any) -> None:
    """Refuses a ModelProto in which a node has an attribute that its op lacks, of any name.

    ONNX Runtime cannot list a node's attributes, so a session finds only the likely mistakes.
    """
    known = {
        op["name"]: [attr["name"] for attr in op["schema"]["attrs"]]
        for op in host.list()
        if op["schema"]
    }
    graphs = [model.graph, *model.functions]
    for graph in graphs:
        for node in graph.node:
            for attr in node.attribute:
                graphs += [attr.g] if attr.HasField("g") else attr.graphs
                names = known.get(node.op_type) if node.domain == DOMAIN else None
                if names is not None and attr.name not in (*names, *_CALL_OPTIONS):
                    raise InvalidArgument(
                        f'node "{node.name}": op "{node.op_type}": unknown attribute '
                        f'"{attr.name}"; the op has {", ".join(names) or "none"}'
                    )
