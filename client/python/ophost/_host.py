"""connect(), the Host that it returns, and ops by attribute name."""

from __future__ import annotations

import builtins
import functools
import json
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from ophost._connection import NO_WAIT, Connection, Target
from ophost._errors import BuildError, InvalidArgument, NoSuchOp, NotFound
from ophost._kernel import declare
from ophost._op import Op, bind
from ophost._specs import dtype_name, is_dtype, shape_tuple
from ophost._tensor import empty, upload

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ophost._evaluator import Evaluator
    from ophost.graph import Fused, Lazy, Plan

    Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
    Attribute = bool | int | float | str | np.generic | Sequence[Any] | NDArray[Any]

_NUMBERS = (int, float, np.integer, np.floating)


def connect(
    address: Path | None = None,
    *,
    plugins: Path | Iterable[Path] | None = None,
    wait: float | None = None,
    threads: int | None = None,
    cuda_ipc: bool = False,
) -> Host:
    """Connects to a daemon.

    With `plugins` (plugins, or folders of them), starts a private daemon, whose workers have
    `threads` threads. With `address`, waits up to `wait` seconds (10 unless given) for the daemon
    there. With neither, uses $OPHOST_ADDRESS, else a daemon in $XDG_RUNTIME_DIR/ophost or
    /run/ophost, else a private one.

    With `cuda_ipc`, a framework's GPU tensor is shared with the worker and not copied. An op can
    then reach the whole allocation that it lies in, which holds other tensors too.
    """
    if isinstance(plugins, (str, bytes, os.PathLike)):
        plugins = [plugins]
    if not isinstance(address, (str, bytes, os.PathLike, type(None))):
        raise InvalidArgument(f"address is {address!r}, expected a path; plugins go in plugins=")
    if wait is not None and not (isinstance(wait, _NUMBERS) and wait >= 0):
        raise InvalidArgument(f"wait is {wait!r}, expected 0 or more seconds")
    if threads is not None and not (isinstance(threads, (int, np.integer)) and 0 < threads < 2**31):
        raise InvalidArgument(f"threads is {threads!r}, expected a count above 0")
    if not isinstance(cuda_ipc, (bool, np.bool_)):
        raise InvalidArgument(f"cuda_ipc is {cuda_ipc!r}, expected True or False")
    target = Target(
        address=b"" if address is None else _address(address),
        plugins=tuple(_absolute(path) for path in plugins or ()),
        wait=0.0 if wait is None else wait or NO_WAIT,
        threads=threads or 0,
        cuda_ipc=bool(cuda_ipc),
    )
    return Host(Connection.open(target))


def _absolute(path: Path) -> bytes:
    """A path that means the same after chdir. Links are kept, since they may be swapped."""
    encoded = os.fsencode(path)
    if not encoded or b"\0" in encoded:
        raise InvalidArgument(f"{path!r} is not a path")
    return encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded)


def _address(address: Path) -> bytes:
    encoded = os.fsencode(address)
    return encoded if encoded.startswith(b"@") else _absolute(address)


class Ops:
    """Ops by attribute: `ops.softmax(x)`. Each is bound on first use and kept, state and all."""

    # Mangled, so that they hide no op.
    __slots__ = ("__connection", "__dict__", "__names")

    def __init__(self, connection: Connection, names: frozenset[str] | None = None) -> None:
        self.__connection = connection
        self.__names = names

    def __getattr__(self, name: str) -> Op:
        if name.startswith("__"):
            raise AttributeError(name)
        if self.__names is not None and name not in self.__names:
            raise NoSuchOp(f'the manifest has no op "{name}", only {", ".join(dir(self))}')
        try:
            op = bind(self.__connection, name, {})
        except NotFound as error:
            raise NoSuchOp(*error.args) from None
        kept: Op = vars(self).setdefault(name, op)
        return kept

    def __dir__(self) -> Iterable[str]:
        if self.__names is not None:
            return self.__names
        return [op["name"] for op in json.loads(self.__connection.list())["ops"]]

    def __reduce__(self) -> tuple[Any, ...]:
        return Ops, (self.__connection, self.__names)


class Host:
    """A connection to a daemon, from connect(). Threads and forked children may share it."""

    ops: Ops
    """The ops of the catalogue, and this connection's own, with no attributes bound."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.ops = Ops(connection)

    @property
    def address(self) -> str:
        """The daemon's address. A private daemon's starts with "@"."""
        return self._connection.address()

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def close(self) -> None:
        """Ends the workers. Arrays stay valid; unfinished and later calls raise Unavailable."""
        self._connection.close()

    def op(self, name_or_id: str | int, /, **attrs: Attribute) -> Op:
        """Binds an op, with attributes that apply to its every call, and a state of its own."""
        if isinstance(name_or_id, np.integer):
            name_or_id = int(name_or_id)
        return bind(self._connection, name_or_id, attrs)

    @overload
    def empty(
        self, shape: int | Iterable[int], dtype: Any = ..., *, device: Literal["cpu"] | None = None
    ) -> NDArray[Any]: ...
    @overload
    def empty(self, shape: int | Iterable[int], dtype: Any = ..., *, device: object) -> Any: ...
    def empty(
        self, shape: int | Iterable[int], dtype: Any = "float32", *, device: object = None
    ) -> Any:
        """An uncleared ndarray in shared memory, or a Tensor on another device than the CPU.

        Calls copy neither it nor its dense views.
        """
        extents = shape_tuple(shape)
        if dtype is None or extents is None or None in extents:
            raise InvalidArgument(f"shape {shape!r} and dtype {dtype!r} must be given in full")
        return empty(self._connection, dtype_name(dtype), extents, device)

    def tensor(self, source: Any, device: object) -> Any:
        """A copy of any array, from any device, in what empty() gives for `device`."""
        return upload(self._connection, source, device)

    def devices(self) -> builtins.list[dict[str, Any]]:
        """Those that the daemon can use: each one's device, model, memory_bytes and target."""
        devices: builtins.list[dict[str, Any]] = json.loads(self._connection.devices())["devices"]
        return devices

    def trim(self) -> None:
        """Gives all unused shared memory and GPU memory back now."""
        self._connection.trim()

    def define(self, manifest: Mapping[str, Any] | str) -> Ops:
        """Builds a manifest (a dict or YAML text) or a SiMa op, which only this connection sees."""
        names = self._connection.define_ops(_manifest_text(manifest))
        self._forget(names)
        return Ops(self._connection, names)

    def compile(self, kernel: Callable[..., Any] | str) -> Op:
        """Builds a function in the kernel language, or a text with one, as this connection's op.

        It replaces no op: where the function's name is taken, the op's has a suffix.
        """
        import hashlib

        from ophost._pieces import FunctionSource, TextSource

        source = TextSource(kernel) if isinstance(kernel, str) else FunctionSource(declare(kernel))
        name, connection = source.name, self._connection
        manifest = _manifest_text({"kernels": source.pieces(name)})
        if connection.manifest_of(name) != manifest and not self._claim(name, manifest):
            digest = hashlib.sha256(manifest.encode(errors="replace")).hexdigest()
            name = f"{name}_{digest[:12]}"
            manifest = _manifest_text({"kernels": source.pieces(name)})
        if connection.manifest_of(name) != manifest:
            try:
                self.define(manifest)
            except BuildError:
                connection.kernel_names.pop(name, None)
                raise
        return bind(connection, name, {})

    def _claim(self, name: str, manifest: str) -> bool:
        """Whether no op has the name, and no other thread is about to give it to one."""
        if name in dir(self.ops) or self._connection.manifest_of(name):
            return False
        return self._connection.kernel_names.setdefault(name, manifest) == manifest

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        from ophost._evaluator import Evaluator

        return Evaluator(self._connection)

    def evaluate(
        self,
        results: Lazy | Sequence[Lazy],
        *,
        fuse: bool = True,
        precise: bool = False,
        out: Any = None,
        device: object = None,
        timeout: float | None = None,
    ) -> Any:
        """Computes a lazy tensor, or a list of them, in one round trip."""
        return self._evaluator.evaluate(
            results, fuse, precise, out=out, device=device, timeout=timeout
        )

    def explain(
        self, results: Lazy | Sequence[Lazy], *, fuse: bool = True, graphviz: Path | None = None
    ) -> Plan:
        """What fuses, and why the rest does not. With `graphviz`, also writes that file."""
        return self._evaluator.explain(results, fuse, graphviz)

    def profile(
        self,
        results: Lazy | Sequence[Lazy],
        *,
        fuse: bool = True,
        precise: bool = False,
        device: object = None,
        timeout: float | None = None,
    ) -> Plan:
        """As explain(), with each step's median time over a few runs."""
        return self._evaluator.profile(results, fuse, precise, device=device, timeout=timeout)

    def fuse(
        self, function: Callable[..., Any], *, fuse: bool = True, precise: bool = False
    ) -> Fused:
        """The function as one op, traced on lazy tensors once for each signature."""
        from ophost._fused import Fused

        return Fused(self._connection, function, fuse, precise)

    def load(self, path: Path) -> builtins.list[dict[str, Any]]:
        """Adds a plugin, or a folder of them, to the daemon. Returns each one's name and ops."""
        plugins: builtins.list[dict[str, Any]] = self._connection.load_plugins(_absolute(path))
        self._forget(name for plugin in plugins for name in plugin["ops"])
        return plugins

    def unload(self, plugin: str) -> None:
        """Removes a plugin that load() added. Ops that are already bound go on serving."""
        self._connection.unload(plugin)
        self._connection.loaded.pop(plugin, None)

    def rollback(self, plugin: str) -> dict[str, Any]:
        """Returns a plugin to the version before, until its source changes. Gives its status."""
        status: dict[str, Any] = json.loads(self._connection.rollback(plugin))
        self._forget(status["ops"])
        return status

    def list(self) -> builtins.list[dict[str, Any]]:
        """Every op, with its name, id, plugin, version, schema and error."""
        ops: builtins.list[dict[str, Any]] = json.loads(self._connection.list())["ops"]
        return ops

    def status(self) -> dict[str, Any]:
        """The daemon's readiness, its plugins with their errors, and its workers."""
        status: dict[str, Any] = json.loads(self._connection.status())
        return status

    def stats(self) -> dict[str, Any]:
        """The daemon's counts: calls, errors and time for each op, reloads, crashes and memory."""
        stats: dict[str, Any] = json.loads(self._connection.stats())
        return stats

    def _forget(self, names: Iterable[str]) -> None:
        """These names may now stand for another plugin's ops."""
        for name in names:
            op = vars(self.ops).get(name)
            if op is not None and op._roles.stateful:
                op._relearn()  # which moves it on, where a new op would hide the loss of its state
            else:
                vars(self.ops).pop(name, None)

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Host, (self._connection,)

    def __repr__(self) -> str:
        return "<ophost.Host, closed>" if self.closed else f"<ophost.Host at {self.address}>"


def _manifest_text(manifest: Mapping[str, Any] | str) -> str:
    if isinstance(manifest, str):
        return manifest
    if not isinstance(manifest, Mapping):
        raise InvalidArgument(
            f"the manifest has type {type(manifest).__name__}, expected a dict or YAML text; "
            "for a plugin's path, use load()"
        )
    try:
        text = json.dumps(manifest, ensure_ascii=False, indent=1, default=_plain_value)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"the manifest cannot be written as JSON: {error}") from None
    # JSON is YAML, but YAML has no surrogate pairs, and folds or refuses these when they are bare.
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff]", lambda c: f"\\u{ord(c[0]):04x}", text)


def _plain_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (np.integer, np.floating, np.bool_, np.ndarray)):
        return value.tolist()
    if is_dtype(value):
        return dtype_name(value)
    raise TypeError(f"it holds {reprlib.repr(value)}, of type {type(value).__name__}")
