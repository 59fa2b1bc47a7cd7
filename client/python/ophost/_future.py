"""The result of a submitted call, for a thread to wait for or a coroutine to await."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ophost._errors import BuildError, Cancelled

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    from ophost import _native
    from ophost._op import Op

    Outcome = tuple[Any, BaseException | None, str | None]  # result, error, version


class Future:
    """A call from Op.submit. Any thread may use it. Dropping it does not stop the call."""

    __slots__ = ("__weakref__", "_call", "_on_build_error", "_op", "_wakers", "_wraps")

    def __init__(self, op: Op, call: _native.Call) -> None:
        self._op = op
        self._call = call
        self._wraps = False  # its one result in a tuple
        self._on_build_error: Callable[[Op], object] | None = None
        self._wakers: list[Callable[[], None]] = []  # one for each coroutine that awaits this

    def done(self) -> bool:
        return self._wait(0) is not None

    def result(self, timeout: float | None = None) -> Any:
        """Waits, and returns or raises what the call would have.

        After `timeout` seconds it raises the built-in TimeoutError. That, and Ctrl-C, leave the
        call running.
        """
        result, error, version = self._outcome(timeout)
        if error is not None:
            raise error
        if version is not None:
            self._op._note_version(version)
        return (result,) if self._wraps else result

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits as result() does, and returns the call's error or None."""
        return self._outcome(timeout)[1]

    @property
    def version(self) -> str | None:
        """The version that made the result; None while there is none."""
        outcome = self._wait(0)
        return outcome[2] if outcome else None

    def cancel(self) -> bool:
        """Withdraws the call, or stops it if it is running. False if it finished first."""
        self._call.cancel()
        return isinstance(self.exception(), Cancelled)

    def cancelled(self) -> bool:
        return self.done() and isinstance(self.exception(), Cancelled)

    def _wait(self, timeout: float) -> Outcome | None:
        """Whoever collects the call wakes the coroutines, as the connection's fd no longer will."""
        outcome = self._call.wait(timeout)
        if outcome is not None:
            for wake in [*self._wakers]:
                wake()
        return outcome

    def _outcome(self, timeout: float | None) -> Outcome:
        outcome = self._wait(math.inf if timeout is None else max(0, timeout))
        if outcome is None:
            raise TimeoutError(f'op "{self._op.name}" is still running after {timeout} s')
        if self._on_build_error and isinstance(outcome[1], BuildError):
            self._on_build_error(self._op)
        return outcome

    def __await__(self) -> Generator[Any, None, Any]:
        """Cancelling the task that awaits cancels the call."""
        if not self.done():
            from ophost._poller import until_done  # asyncio is slow to import

            yield from until_done(self._op._connection, self).__await__()
        return self.result()

    def __repr__(self) -> str:
        return f"<ophost.Future of {self._op.name}>"
