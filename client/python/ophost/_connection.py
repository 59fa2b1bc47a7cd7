"""A connection that remembers how it was made, so that another process can make its like."""

from __future__ import annotations

import json
import os
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from ophost import _native
from ophost._errors import Unavailable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ophost._poller import Poller
    from ophost._roles import Roles

NO_WAIT = -1.0


class Target(NamedTuple):
    """connect()'s arguments, as libophost takes them. Paths are absolute."""

    address: bytes
    plugins: tuple[bytes, ...]
    wait: float
    threads: int
    cuda_ipc: bool


class Connection(_native.Connection):
    """What a Host and its ops share. It refers to neither, so dropping them all closes it."""

    target: Target
    lineage: bytes  # the same in every unpickled copy
    definitions: dict[frozenset[str], str]  # manifests by their ops' names, oldest first
    kernel_names: dict[str, str]  # those that compile() has claimed, with their manifests
    fused: weakref.WeakSet[Any]  # functions whose traces hold registered gradients
    gradients: dict[str, Any]  # by op name: a function, or what binds an op
    loaded: dict[str, bytes]  # paths by plugin name
    roles: dict[str, Roles]  # as last learnt, by op name, which spares a bind the asking
    pollers: dict[object, Poller]  # by event loop
    opencl_devices: Sequence[str]  # those that are known to exist

    @classmethod
    def open(cls, target: Target) -> Connection:
        self = cls(*target)
        self.target = target
        self.lineage = os.urandom(16)
        self.definitions = {}
        self.kernel_names = {}
        self.fused = weakref.WeakSet()
        self.gradients = {}
        self.loaded = {}
        self.roles = {}
        self.pollers = {}
        self.opencl_devices = ()
        return self

    def close(self) -> None:
        super().close()
        for poller in [*self.pollers.values()]:
            poller.nudge()

    def define_ops(self, manifest: str) -> frozenset[str]:
        plugins = json.loads(self.define(manifest))["plugins"]
        names = frozenset(name for plugin in plugins for name in plugin["ops"])
        self.definitions.pop(names, None)
        self.definitions[names] = manifest
        self.roles.clear()
        return names

    def manifest_of(self, op: str) -> str | None:
        """The newest definition of that name."""
        newest_first = reversed([*self.definitions.items()])
        return next((manifest for names, manifest in newest_first if op in names), None)

    def load_plugins(self, path: bytes) -> Any:
        plugins = json.loads(self.load(path))["plugins"]
        self.loaded.update((plugin["name"], path) for plugin in plugins)
        self.roles.clear()
        return plugins

    def __reduce__(self) -> tuple[Any, ...]:
        manifests = [*self.definitions.values()]
        address = os.fsencode(self.address())
        return _reopen, (address, self.target, self.lineage, manifests, dict(self.loaded))


def _reopen(
    address: bytes, target: Target, lineage: bytes, manifests: list[str], loaded: dict[str, bytes]
) -> Connection:
    """Joins the same daemon. A private one that has ended is replaced by one like it."""
    private = address.startswith(b"@")
    wait = NO_WAIT if private else target.wait
    try:
        connection = Connection.open(Target(address, (), wait, 0, target.cuda_ipc))
    except Unavailable:
        if not private:
            raise
        connection = Connection.open(target)
        for path in dict.fromkeys(loaded.values()):
            connection.load_plugins(path)
    connection.target, connection.lineage, connection.loaded = target, lineage, loaded
    for manifest in manifests:
        connection.define_ops(manifest)
    return connection
