"""A bound op. The call itself is the extension's; this adds all that is not on that path."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import threading
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ophost import _native
from ophost._errors import Error, InvalidArgument, LimitExceeded, prefixed
from ophost._future import Future
from ophost._roles import Roles, roles_of
from ophost._specs import input_spec, list_spec
from ophost._tensor import download

if TYPE_CHECKING:
    from inspect import Signature

    from ophost._connection import Connection


class Choices(NamedTuple):
    """What Op.using sets, as libophost takes it."""

    precise: bool = False
    deterministic: bool = False
    formats: str | None = None


_NO_CHOICES = Choices()


class Support(NamedTuple):
    """Op.supports' answer, which is true when the op takes the inputs."""

    reason: str | None
    """Why it does not; None when it does."""
    formats: list[dict[str, str]]
    """Each choice of formats that would do, as Op.using takes it."""

    def __bool__(self) -> bool:
        return self.reason is None


def bind(
    connection: Connection,
    name_or_id: str | int | tuple[str],
    attrs: dict[str, Any],
    choices: Choices = _NO_CHOICES,
) -> Op:
    """A graph's text, in a tuple, may stand for the name."""
    op = Op(connection, name_or_id, attrs, choices, threading.local())
    op._attrs = {name: frozen(value) for name, value in attrs.items()}
    op._choices = choices
    op._graph = name_or_id if isinstance(name_or_id, tuple) else None
    op._adopt(connection.roles.get(op.name) or roles_of(op.schema))
    return op


def frozen(value: Any) -> Any:
    """The op keeps the values that a list had, whatever becomes of the list."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return tuple(map(frozen, value)) if isinstance(value, (list, tuple, range)) else value


def _formats_text(formats: Mapping[str, str]) -> str | None:
    if not isinstance(formats, Mapping) or not all(
        isinstance(word, str) and word.isprintable() and re.fullmatch("[^,=]+", word)
        for word in (*formats, *formats.values())
    ):
        raise InvalidArgument(f"formats is {formats!r}, expected the like of {{'x': 'NHWC'}}")
    return ",".join(f"{tensor}={name}" for tensor, name in formats.items()) or None


class _Doc:
    """A __doc__ that describes the op on an instance, and the class on the class."""

    def __init__(self, class_doc: str | None) -> None:
        self._class_doc = class_doc

    def __get__(self, op: Op | None, owner: object = None) -> str | None:
        if op is None or op._connection.closed:
            return self._class_doc
        from ophost._signature import describe

        return describe(op.schema, op.attrs)


class _Signature:
    """A __signature__ for instances only, so that inspect finds none on the class."""

    def __get__(self, op: Op | None, owner: object = None) -> Signature | None:
        if op is None or op._connection.closed:
            return None
        from ophost._signature import signature

        return signature(op.schema, op.attrs)


class Op(_native.Op):
    """An op with its bound attributes, from Host.op or Host.ops.

    Call it with its inputs in order, then any attributes and the options `out`, `out_shape`,
    `out_dtype`, `timeout` and `device` by keyword. It returns one result, or a tuple of them.
    With a lazy tensor among the inputs, it adds a node to that graph instead.
    """

    __slots__ = ("__weakref__", "_attrs", "_choices", "_graph", "_roles")
    __doc__ = _Doc(__doc__)
    __signature__ = _Signature()

    _attrs: dict[str, Any]
    _choices: Choices
    _graph: tuple[str] | None
    _roles: Roles

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The bound attributes."""
        return MappingProxyType(self._attrs)

    @property
    def version(self) -> str | None:
        """The version that made this thread's last result; None before its first."""
        return getattr(self._served, "version", None)

    @property
    def schema(self) -> dict[str, Any]:
        """The name, doc, types, inputs, outputs and attrs of the version now serving."""
        schema: dict[str, Any] = json.loads(self._schema())
        for attr in schema["attrs"]:
            if attr["type"] == "float" and "default" in attr:
                attr["default"] = float(attr["default"])  # JSON spells inf and nan as strings
            if attr["type"] == "list[float]" and "default" in attr:
                attr["default"] = [*map(float, attr["default"])]
        return schema

    @property
    def devices(self) -> tuple[str, ...]:
        """The kinds of device that the version now serving has a form for, such as "cuda"."""
        return tuple(self.schema.get("devices", ["cpu"]))

    def using(
        self,
        *,
        precise: bool | None = None,
        deterministic: bool | None = None,
        formats: Mapping[str, str] | None = None,
    ) -> Op:
        """The op bound again, in other modes or with formats such as {"x": "NHWC"}.

        What is left as None stays as it is in this op.
        """
        choices = self._choices
        for name, mode in (("precise", precise), ("deterministic", deterministic)):
            if not isinstance(mode, (bool, np.bool_, type(None))):
                raise InvalidArgument(f"{name} is {mode!r}, expected True or False")
        choices = Choices(
            choices.precise if precise is None else bool(precise),
            choices.deterministic if deterministic is None else bool(deterministic),
            choices.formats if formats is None else _formats_text(formats),
        )
        return bind(self._connection, self._graph or self.name, dict(self._attrs), choices)

    def infer(self, /, *inputs: Any, **attrs_and_options: Any) -> list[Any]:
        """Each output's Spec, for inputs given as Specs, (dtype, shape) pairs or arrays.

        None stands for an absent input, a skipped output, or a shape or extent that is not known.
        A list output gives a list, which is [spec, ...] when its length is not known.
        """
        return self._infer(*inputs, **attrs_and_options)

    def supports(self, /, *inputs: Any, **attrs_and_options: Any) -> Support:
        """Whether the op takes these inputs, given as for infer; why not; and in which formats."""
        try:
            lines = self._supports(*inputs, **attrs_and_options).splitlines()
        except InvalidArgument as error:
            return Support(str(error), [])
        return Support(None, [dict(re.findall("([^,=]+)=([^,]+)", line)) for line in lines])

    def source(self, /, *inputs: Any, device: str | None = None) -> str:
        """The code generated for a kernel: the host's, and then the device's if there is any.

        Inputs are given as for infer. With none, it is for the schema's sample.
        """
        return self._source(*inputs, device=device)

    def submit(self, /, *inputs: Any, **attrs_and_options: Any) -> Future:
        """Starts a call. Leave what it writes, and inputs in shared memory, alone until it ends."""
        return Future(self, self._submit(*inputs, **attrs_and_options))

    def _adopt(self, roles: Roles) -> None:
        self._roles = roles
        if not self._graph:  # of which there may be any number
            self._connection.roles[self.name] = roles
        self._set_roles(roles.lists, roles.strings, roles.mutables, roles.list_outputs)

    # The extension calls these six.

    def _joins_trace(self, is_submitted: int) -> bool:
        from ophost._graph_state import joins_trace

        return joins_trace(self, bool(is_submitted))

    def _add_node(self, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        from ophost._graph_calls import call

        return call(self, inputs, keywords)

    def _relearn(self) -> None:
        with contextlib.suppress(Error):  # the refusal that led here says more
            self._adopt(roles_of(self.schema))

    def _locate(self, error: BaseException, role: str | None, index: int) -> BaseException:
        n_inputs = len(self._roles.names["input"])
        if role == "input" and index >= n_inputs:
            return InvalidArgument(
                f'op "{self.name}": got {index + 1} or more inputs, expected at most {n_inputs}; '
                "attributes go by keyword"
            )
        subject = f"{self._roles.subject(role, index)} " if role else ""
        return prefixed(f'op "{self.name}": {subject}', error)

    def _explain(self, error: BaseException, keywords: tuple[str, ...]) -> BaseException:
        inputs = [name for name in keywords if name in self._roles.names["input"]]
        if not inputs or not isinstance(error, (InvalidArgument, LimitExceeded)):
            return error
        return InvalidArgument(
            f'op "{self.name}": input "{inputs[0]}" came by keyword; inputs go by position'
        )

    def _input_spec(self, index: int, value: Any) -> object:
        roles, bit = self._roles, 1 << index
        read = list_spec if roles.lists & bit else input_spec
        fetch = functools.partial(download, self._connection) if roles.values & bit else None
        return read(value, bool(roles.strings & bit), fetch)

    def __eq__(self, other: object) -> bool:
        """Another host may mean another op by the name, unless it is a copy of this one."""
        if not isinstance(other, Op):
            return NotImplemented
        return self._connection.lineage == other._connection.lineage and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return bind, (self._connection, self._graph or self.name, self._attrs, self._choices)

    def __deepcopy__(self, memo: object) -> Op:
        """It keeps the connection. Only a state can change, and a copy must not share that."""
        self._relearn()  # a reload may have made it stateful
        return self.using() if self._roles.stateful else self

    def __repr__(self) -> str:
        return f"<ophost.Op {self}>"
