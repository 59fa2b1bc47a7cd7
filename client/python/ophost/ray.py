"""Calls ops from Ray's tasks, actors and datasets, through a daemon on each node.

cluster = ophost.ray.connect(plugins=["./ops"])
scale = cluster.op("scale_rows", factor=2.0)  # pass it to any task, on any node
"""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ophost import _extras, _host
from ophost._errors import Error, InvalidArgument, NoSuchOp, NotFound, OpCrashed, Unavailable
from ophost._future import Future
from ophost._op import Op, frozen

_extras.require("ray")

import ray  # noqa: E402
from ray.exceptions import RayTaskError  # noqa: E402

from ophost._ray_catalogue import ACTOR_LOST, Catalogue, start_on  # noqa: E402
from ophost._ray_keeper import START_S, Lease, Snapshot, local_address  # noqa: E402

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ophost import _native

__all__ = ["Cluster", "ClusterOp", "connect"]

_HASH_BYTES = 32  # which end a pack
_MAX_TRIES = 5
_DYING_S = 30  # in which Ray ends the processes of a dead node


def connect(
    *, plugins: _host.Path | Iterable[_host.Path] = (), flags: Iterable[str] = ()
) -> Cluster:
    """Starts a daemon on each node, with `flags` for ophostd, and loads `plugins` on all of them.

    The daemons end with close(), or with the process that called this.
    """
    if isinstance(plugins, (str, bytes, os.PathLike)):
        plugins = [plugins]
    words = [*flags]
    if isinstance(flags, str) or not all(isinstance(word, str) for word in words):
        raise InvalidArgument(f"flags is {flags!r}, expected a list such as ['--threads=2']")
    if not ray.is_initialized():
        ray.init()
    cluster_id = os.urandom(6).hex()
    node_id = ray.get_runtime_context().get_node_id()
    cluster = Cluster(cluster_id, start_on(node_id, Catalogue, cluster_id, words))
    try:
        cluster._ask("load", _pack(plugins))
    except BaseException:
        cluster.close()
        raise
    return cluster


def _pack(paths: Iterable[_host.Path]) -> dict[str, Snapshot]:
    snapshots: dict[str, Snapshot] = {}

    def take(name: bytes, path: bytes, fd: int) -> None:
        with open(fd, "rb", closefd=False) as file:
            file.seek(0)
            pack = file.read()
        snapshot = Snapshot(path, pack[-_HASH_BYTES:].hex(), pack)
        first = snapshots.setdefault(os.fsdecode(name), snapshot)
        if first.hash != snapshot.hash:
            raise InvalidArgument(
                f"{os.fsdecode(first.path)} and {os.fsdecode(path)} are plugins of one name"
            )

    # Not the node's daemon, since this may be what mends a node that cannot serve.
    with tempfile.TemporaryDirectory() as empty, _host.connect(plugins=empty) as host:
        for path in paths:
            host._connection.pack(_host._absolute(path), take)
    return snapshots


class _Process:
    """What outlasts a task, since a new connection costs a worker's start."""

    def __init__(self) -> None:
        self.addresses: dict[str, Path] = {}
        self.hosts: dict[str, _host.Host] = {}
        self.lock = threading.RLock()
        self.is_fork = False

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self.is_fork = ray.is_initialized()


_process = _Process()
os.register_at_fork(after_in_child=_process.after_fork)


class Cluster:
    """The daemons of a Ray cluster, from connect(). Tasks and actors may be given it."""

    ops: _Ops
    """Ops by attribute, with no attributes bound."""

    def __init__(self, cluster_id: str, catalogue: Any) -> None:
        self._id = cluster_id
        self._catalogue = catalogue
        self.ops = _Ops(self)

    @property
    def address(self) -> str:
        """That of the daemon on the node which asks, as `ophost status --address` takes it."""
        return self._attach()[1].address

    def op(self, name: str, /, **attrs: _host.Attribute) -> ClusterOp:
        """Binds an op. Its name and attributes are checked now, on this node."""
        op = ClusterOp(self, name, {key: frozen(value) for key, value in attrs.items()}, {})
        op._local()
        return op

    def empty(self, shape: int | Iterable[int], dtype: Any = "float32") -> NDArray[Any]:
        """An uncleared ndarray, which calls from this process do not copy."""
        return self._attach()[1].empty(shape, dtype)

    def load(self, path: _host.Path) -> list[dict[str, Any]]:
        """Sends a plugin, or a folder of them, to every node. Returns each one's name and version.

        Every call that begins after this has returned is served by it. If it fails on any node,
        all go on with what they had.
        """
        plugins: list[dict[str, Any]] = self._ask("load", _pack([path]))
        return plugins

    def unload(self, plugin: str) -> None:
        """Removes a plugin from every node. Its ops then raise NotFound."""
        self._ask("unload", plugin)

    def close(self) -> None:
        """Ends the daemon on every node. Arrays stay valid; later calls raise Unavailable."""
        if ray.is_initialized() and not _process.is_fork:
            with contextlib.suppress(Unavailable):
                self._ask("close")
                ray.kill(self._catalogue)
        self._detach()

    def _ask(self, method: str, *arguments: object) -> Any:
        _check_ray()
        try:
            return ray.get(getattr(self._catalogue, method).remote(*arguments))
        except ACTOR_LOST as error:
            self._detach()
            raise Unavailable("the cluster is closed, or whoever connected it has ended") from error
        except RayTaskError as error:
            raise error.cause from None

    def _attach(self) -> tuple[Lease, _host.Host]:
        """This process's connection to its node's daemon, and a lease that held just now."""
        with _process.lock:
            if self._id not in _process.addresses:
                _check_ray()
                _process.addresses[self._id] = local_address(self._id)
            address = _process.addresses[self._id]
            lease = self._take_lease(address)
            if self._id not in _process.hosts:
                _process.hosts[self._id] = _host.connect(address, wait=START_S)
            return lease, _process.hosts[self._id]

    def _take_lease(self, address: Path) -> Lease:
        for _ in range(_MAX_TRIES):
            if (lease := Lease(address)).holds():
                return lease
            self._settle()
        raise Unavailable(f"the daemon at {address} keeps ending")

    def _outlast_daemon(self) -> None:
        """If the daemon is gone, waits until the node has shown that it lives.

        A dying node's processes end in any order. Ray runs a task again if it died with its node,
        but not if it had time to report an error.
        """
        address = _process.addresses.get(self._id)
        try:
            if address:
                _host.connect(address, wait=0).close()
        except Error:
            with contextlib.suppress(Error):
                self._settle()

    def _settle(self) -> None:
        _check_ray()
        if not self._ask("settle", ray.get_runtime_context().get_node_id()):
            time.sleep(_DYING_S)
            raise Unavailable("Ray has declared this node dead")

    def _detach(self) -> None:
        _process.addresses.pop(self._id, None)
        _process.hosts.pop(self._id, None)

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cluster, (self._id, self._catalogue)

    def __repr__(self) -> str:
        return f"<ophost.ray.Cluster {self._id}>"


def _check_ray() -> None:
    """Ray would hang in a forked child, and start a new cluster after a shutdown."""
    if _process.is_fork:
        raise Unavailable(
            "a forked child cannot ask Ray for its node's daemon; "
            "call an op, or its warm(), before the fork"
        )
    if not ray.is_initialized():
        raise Unavailable("this process is not connected to Ray")


class _Ops:
    """Ops by attribute: `cluster.ops.softmax(x)`. Each is bound on first use, and kept."""

    def __init__(self, cluster: Cluster) -> None:
        self.__cluster = cluster

    def __getattr__(self, name: str) -> ClusterOp:
        if name.startswith("__"):
            raise AttributeError(name)
        try:
            op = self.__cluster.op(name)
        except NotFound as error:
            raise NoSuchOp(*error.args) from None
        kept: ClusterOp = vars(self).setdefault(name, op)
        return kept

    def __reduce__(self) -> tuple[Any, ...]:
        return _Ops, (self.__cluster,)


class _Future(Future):
    __slots__ = ("_cluster",)

    def __init__(self, cluster: Cluster, op: Op, call: _native.Call) -> None:
        super().__init__(op, call)
        self._cluster = cluster

    def result(self, timeout: float | None = None) -> Any:
        try:
            return super().result(timeout)
        except OpCrashed:
            self._cluster._outlast_daemon()
            raise


class ClusterOp:
    """An op that runs on the node of whoever calls it. It is called as an ophost.Op is."""

    def __init__(
        self, cluster: Cluster, name: str, attrs: dict[str, Any], modes: dict[str, Any]
    ) -> None:
        self.name = name
        self._cluster = cluster
        self._attrs = attrs
        self._modes = modes
        self._bound: tuple[Lease, Op] | None = None
        self._called = threading.local()  # since another thread may bind again

    def __call__(self, /, *inputs: Any, **attrs_and_options: Any) -> Any:
        op = self._called.op = self._local()
        try:
            return op(*inputs, **attrs_and_options)
        except OpCrashed:
            self._cluster._outlast_daemon()
            raise

    def submit(self, /, *inputs: Any, **attrs_and_options: Any) -> Future:
        """Starts a call. Its future belongs to this process."""
        op = self._called.op = self._local()
        return _Future(self._cluster, op, op._submit(*inputs, **attrs_and_options))

    def infer(self, /, *inputs: Any, **attrs_and_options: Any) -> list[Any]:
        """Each output's Spec."""
        return self._local().infer(*inputs, **attrs_and_options)

    def warm(self) -> None:
        """Connects this process, and builds every variant on its node now."""
        self._local().warm()

    def using(
        self,
        *,
        precise: bool | None = None,
        deterministic: bool | None = None,
        formats: Mapping[str, str] | None = None,
    ) -> ClusterOp:
        """The op bound again, in other modes or formats. What is left as None stays as it is."""
        given = {"precise": precise, "deterministic": deterministic, "formats": formats}
        modes = {key: self._modes.get(key) if new is None else new for key, new in given.items()}
        op = ClusterOp(self._cluster, self.name, self._attrs, modes)
        op._local()
        return op

    @property
    def schema(self) -> dict[str, Any]:
        """That of the version now serving."""
        return self._local().schema

    @property
    def version(self) -> str | None:
        """The version that made this thread's last result; None before its first."""
        op: Op | None = getattr(self._called, "op", None)
        return None if op is None else op.version

    def _local(self) -> Op:
        if self._bound and self._bound[0].holds():
            return self._bound[1]
        with _process.lock:
            lease, host = self._cluster._attach()
            self._bound = lease, self._bind(host)
            return self._bound[1]

    def _bind(self, host: _host.Host) -> Op:
        """A daemon moves its connections to a new version one by one, but a bind moves ours now.

        It also fails for an op that has gone, where one that is bound would go on serving.
        """
        op = host.op(self.name, **self._attrs)
        op = op.using(**self._modes) if self._modes else op
        op._relearn()
        old = self._bound[1] if self._bound else None
        if old is not None and old._roles.stateful and op._roles.stateful:
            old._relearn()  # it keeps its state, or reports the loss
            return old
        return op

    def __reduce__(self) -> tuple[Any, ...]:
        return ClusterOp, (self._cluster, self.name, self._attrs, self._modes)

    def __repr__(self) -> str:
        return f"<ophost.ray.ClusterOp {self.name}>"
