"""One exception class for each kind of error."""

from __future__ import annotations

from typing import ClassVar


class Error(Exception):
    """The base of every error that ophost raises. `code` is the C API's name for its kind."""

    code: ClassVar[str]


class NotFound(Error):
    """There is no such op, plugin or file."""

    code = "not_found"


class InvalidArgument(Error):
    """The arguments break the op's schema, or the op itself refused them."""

    code = "invalid_argument"


class BuildError(Error):
    """A plugin did not build or load. The message holds the compiler's text."""

    code = "build_error"


class OpFailed(Error):
    """The op ran and reported a failure of its own."""

    code = "op_failed"


class OpCrashed(Error):
    """The worker died during the call. The message gives the cause; the next call works."""

    code = "op_crashed"


class Timeout(Error):
    """The call passed its deadline, and was stopped."""

    code = "timeout"


class StateLost(Error):
    """A stateful op's state was lost with its worker. The next call starts with a new one."""

    code = "state_lost"


class Unavailable(Error):
    """The daemon or a device cannot be reached, or the connection is closed."""

    code = "unavailable"


class LimitExceeded(Error):
    """A stated limit was passed, or memory, a device's memory or file descriptors ran out."""

    code = "limit_exceeded"


class Cancelled(Error):
    """The call was cancelled before it finished."""

    code = "cancelled"


class NoSuchOp(NotFound, AttributeError):
    """NotFound for `host.ops.NAME`, in a form that lets hasattr and getattr work."""


_CLASSES = {kind.code: kind for kind in Error.__subclasses__()}


def prefixed(text: str, error: BaseException) -> BaseException:
    """Puts context before the message, if the error is one of ours."""
    if isinstance(error, Error):
        error.args = (f"{text}{error}",)
    return error


def error_class(code: str) -> type[Error]:
    return _CLASSES[code]
