"""What runs on each node of a Ray cluster: its daemon, and the lease that callers check."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ray

from ophost import _native
from ophost._errors import Error, InvalidArgument, Unavailable, prefixed
from ophost._host import Host, connect

START_S = 30  # for a daemon, and perhaps a new keeper before it
_RESTART_PAUSE_S = 0.2
_REFUSAL_PAUSE_S = 2
_WRONG_USAGE = 2
_LEASE_NAME = "lease"

# Becomes the daemon, which the kernel then kills with its keeper, however that ends.
_LAUNCHER = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


class Snapshot(NamedTuple):
    """A version of a plugin, on its way from one machine to another."""

    path: bytes  # on the sender's machine, for messages
    hash: str
    pack: Any  # bytes from the sender, and then a reference into Ray's object store


def local_address(cluster_id: str) -> Path:
    """In Ray's session folder. It has the node's id, since nodes may share a machine."""
    node_id = ray.get_runtime_context().get_node_id()
    [node] = (node for node in ray.nodes() if node["NodeID"] == node_id)
    return Path(node["RayletSocketName"]).parents[1] / f"ophost-{cluster_id}-{node_id[:12]}"


class Lease:
    """Holds while the node's daemon serves what was last loaded, and has not changed since.

    It is a FIFO that the keeper holds open and never writes to. So a check needs no round trip,
    and a keeper that dies vouches for nothing.
    """

    _fd = -1

    def __init__(self, address: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fd = os.open(address / _LEASE_NAME, os.O_RDONLY | os.O_NONBLOCK)

    def holds(self) -> bool:
        try:
            return self._fd >= 0 and os.read(self._fd, 1) != b""
        except BlockingIOError:
            return True

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._fd >= 0:
            close(self._fd)


class _Lessor:
    """The keeper's end of the lease."""

    def __init__(self, address: Path) -> None:
        self._path = address / _LEASE_NAME
        self._lock = threading.Lock()
        self._fd: int | None = None

    @property
    def is_granted(self) -> bool:
        return self._fd is not None

    def renew(self) -> None:
        """The new lease is in place before the old one ends, so callers need not ask for it."""
        draft = self._path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        os.mkfifo(draft, 0o600)
        fd = os.open(draft, os.O_RDWR)
        draft.rename(self._path)
        self._replace(fd)

    def revoke(self) -> None:
        self._replace(None)

    def _replace(self, fd: int | None) -> None:
        with self._lock:
            old, self._fd = self._fd, fd
        if old is not None:
            os.close(old)


def _daemon_program() -> str:
    """The one that came with this package, as for a private daemon."""
    given = os.environ.get("OPHOST_PREFIX")
    prefixes = [Path(given)] if given else Path(_native.__file__).parents[:3]
    for prefix in prefixes:
        if program := shutil.which(prefix / "bin" / "ophostd"):
            return program
    raise Unavailable("cannot find bin/ophostd: set $OPHOST_PREFIX")


class _Daemon:
    """An ophostd that is started again whenever it ends."""

    def __init__(self, address: Path, flags: Sequence[str], on_end: Callable[[], None]) -> None:
        self._address = address
        self._log = address.parent / "logs" / f"{address.name}.log"
        self._command = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid())]
        self._command += [_daemon_program(), *flags]
        self._command += [f"--address={address}", f"--state={address / 'state'}"]
        self._on_end = on_end
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._log.parent.mkdir(exist_ok=True)
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def _supervise(self) -> None:
        """The parent's death signal comes when the thread ends, so one thread starts them all."""
        while True:
            with self._lock, self._log.open("ab") as log:
                if self._stopping.is_set():
                    return
                self._process = subprocess.Popen(
                    self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            status = self._process.wait()
            self._on_end()
            if status == _WRONG_USAGE:
                return
            self._stopping.wait(_REFUSAL_PAUSE_S if status > 0 else _RESTART_PAUSE_S)

    def connect(self) -> Host:
        deadline = time.monotonic() + START_S
        while self._thread.is_alive() and time.monotonic() < deadline:
            with contextlib.suppress(Unavailable):
                return connect(self._address, wait=_RESTART_PAUSE_S)
        last = " ".join(self._log.read_text(errors="replace").splitlines()[-2:])
        kind = Unavailable if self._thread.is_alive() else InvalidArgument
        raise kind(f"ophostd does not start, and {self._log} ends: {last}")

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            if self._process:
                self._process.terminate()
        self._thread.join()


class Keeper:
    """An actor on each node, which runs its daemon and makes it serve the cluster's plugins."""

    def __init__(self, cluster_id: str, flags: Sequence[str]) -> None:
        self._address = local_address(cluster_id)
        self._lessor = _Lessor(self._address)
        self._daemon = _Daemon(self._address, flags, self._lessor.revoke)
        self._is_changed = False

    def offer(self, snapshots: Mapping[str, Snapshot]) -> list[dict[str, Any]]:
        """Serves these, and returns their status. After a failure the lease is as it was."""
        try:
            with self._daemon.connect() as host:
                self._reconcile(host, snapshots)
                plugins = _loaded(host)
        except Error as error:
            context = ray.get_runtime_context()
            where = f"node {context.get_node_id()[:12]} ({ray.util.get_node_ip_address()})"
            raise prefixed(f"on {where}: ", error) from None
        if self._is_changed or not self._lessor.is_granted:
            self._lessor.renew()
            self._is_changed = False
        return [*plugins.values()]

    def settle(self, snapshots: Mapping[str, Snapshot]) -> None:
        """Serves these, or else nothing at all."""
        try:
            self.offer(snapshots)
        except BaseException:
            self._lessor.revoke()
            raise

    def stop(self) -> None:
        self._lessor.revoke()
        self._daemon.stop()
        shutil.rmtree(self._address, ignore_errors=True)

    def _reconcile(self, host: Host, snapshots: Mapping[str, Snapshot]) -> None:
        serving = _loaded(host)
        for name in serving.keys() - snapshots.keys():
            self._is_changed = True
            host.unload(name)
        for name, snapshot in snapshots.items():
            plugin = serving.get(name)
            if not plugin or plugin["error"] or not _is_version(plugin["version"], snapshot):
                self._is_changed = True
                _load(host, name, snapshot)


def _is_version(version: str | None, snapshot: Snapshot) -> bool:
    """A version is shown as the start of its hash, perhaps after a label."""
    return version is not None and snapshot.hash.startswith(version.rpartition("+")[2])


def _loaded(host: Host) -> dict[str, dict[str, Any]]:
    """A daemon that has just started may still be building what its state folder holds."""
    plugins = json.loads(host._connection.list())["plugins"]
    return {plugin["name"]: plugin for plugin in plugins if plugin["origin"] == "loaded"}


def _load(host: Host, name: str, snapshot: Snapshot) -> None:
    with tempfile.TemporaryFile() as pack:
        pack.write(ray.get(snapshot.pack))
        pack.flush()
        host._connection.load_pack(os.fsencode(name), snapshot.path, pack.fileno())
