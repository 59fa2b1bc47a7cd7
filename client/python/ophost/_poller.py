"""Wakes the coroutines that await a connection's calls, from its fd and with no thread."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import threading
from typing import TYPE_CHECKING

from ophost._errors import Unavailable

if TYPE_CHECKING:
    from collections.abc import Callable

    from ophost._connection import Connection
    from ophost._future import Future


async def until_done(connection: Connection, future: Future) -> None:
    loop = asyncio.get_running_loop()
    poller = connection.pollers.get(loop) or Poller(connection, loop)
    waiter: asyncio.Future[None] = loop.create_future()

    def finish() -> None:
        if not waiter.done():
            waiter.set_result(None)

    def wake() -> None:
        poller.run(finish)

    future._wakers.append(wake)
    poller.watch(waiter, future)
    try:
        if not future.done():  # another thread may have cleared the fd before we were listed
            await waiter
    except asyncio.CancelledError:
        future.cancel()
        raise
    finally:
        future._wakers.remove(wake)
        poller.forget(waiter)


class Poller:
    """Watches one connection from one event loop, for as long as a coroutine there waits."""

    def __init__(self, connection: Connection, loop: asyncio.AbstractEventLoop) -> None:
        self._connection = connection
        self._loop = loop
        self._thread = threading.get_ident()
        self._futures: dict[asyncio.Future[None], Future] = {}
        # A copy, because closing the connection closes its fd under the loop.
        self._fd = os.dup(connection.poll_fd())
        loop.add_reader(self._fd, self._on_readable)
        connection.pollers[loop] = self

    def watch(self, waiter: asyncio.Future[None], future: Future) -> None:
        self._futures[waiter] = future

    def forget(self, waiter: asyncio.Future[None]) -> None:
        del self._futures[waiter]
        if not self._futures:
            del self._connection.pollers[self._loop]
            self._loop.remove_reader(self._fd)
            os.close(self._fd)

    def run(self, callback: Callable[[], object]) -> None:
        """Runs it in the loop: at once if that is where we are. Any thread."""
        with contextlib.suppress(RuntimeError):  # the loop is closed
            if threading.get_ident() == self._thread:
                callback()
            else:
                self._loop.call_soon_threadsafe(callback)

    def nudge(self) -> None:
        """Has the loop look at all its calls. Any thread."""
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._collect, None)

    def _collect(self, limit: int | None) -> int:
        """Wakes the waiters of up to `limit` calls that are done, and counts them."""
        done = (f for waiter, f in self._futures.items() if not waiter.done() and f.done())
        return sum(1 for _ in itertools.islice(done, limit))

    def _on_readable(self) -> None:
        with contextlib.suppress(Unavailable):  # closing has nudged every loop
            # Calls mostly finish in order, so the count spares asking about each.
            while n_done := self._connection.poll():
                if self._collect(n_done) < n_done:
                    self._nudge_others()
                    return

    def _nudge_others(self) -> None:
        """Their calls may be among those whose readiness this loop has just cleared."""
        for poller in [*self._connection.pollers.values()]:
            if poller is not self:
                poller.nudge()
