"""Threads, signals, futures and asyncio: everything that waits."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ophost
from support import (
    PATIENCE_S,
    Gate,
    alive,
    assert_same,
    floats,
    run_script,
    wait_until,
)

X = floats(1000)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as executor:
        yield executor


@pytest.fixture
def on_signal(pool, gate):
    """Has a handler run on the main thread once the op is running."""
    previous = signal.getsignal(signal.SIGINT)

    def send():
        gate.wait_for_op()
        os.kill(os.getpid(), signal.SIGINT)

    def arrange(handler):
        signal.signal(signal.SIGINT, handler)
        pool.submit(send)

    yield arrange
    signal.signal(signal.SIGINT, previous)


def test_other_threads_run_during_a_call(host, gate, pool):
    call = pool.submit(host.ops.hold, gate.flags, X)
    gate.wait_for_op()
    gate.open()
    assert_same(call.result(PATIENCE_S), X)


def test_threads_share_one_host(host, pool):
    def work(seed):
        for size in np.random.default_rng(seed).integers(1, 300, 500):
            x = floats(size) + seed
            assert_same(host.ops.scale(x, x, factor=2.0), x * x * 2)
            assert_same(host.ops.copy.submit(x).result(), x)

    list(pool.map(work, range(8)))


def test_ctrl_c_stops_a_call_and_the_next_one_works(host, gate, on_signal):
    on_signal(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        host.ops.hold(gate.flags, X)
    wait_until(lambda: not alive(gate.flags[0]))
    assert_same(host.ops.copy(X), X)


def test_ctrl_c_at_a_terminal_spares_the_private_daemon():
    """A terminal signals the whole process group."""
    source = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        worker = worker_pid(host)
        try:
            os.killpg(0, signal.SIGINT)
            time.sleep(PATIENCE_S)
        except KeyboardInterrupt:
            host.list()
            print(worker_pid(host) == worker)
    """
    assert run_script(source) == "True\n"


def test_ctrl_c_stops_the_wait_for_a_daemon(tmp_path):
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        ophost.connect(tmp_path, wait=1000)
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_leaves_a_submitted_call_running(host, gate, on_signal):
    with pytest.raises(KeyboardInterrupt):
        on_signal(signal.default_int_handler)
        future = host.ops.hold.submit(gate.flags, X)
        future.result()
    gate.open()
    assert_same(future.result(), X)


def test_a_handler_that_returns_lets_the_call_go_on(host, gate, on_signal):
    on_signal(lambda *_: gate.open())
    assert_same(host.ops.hold(gate.flags, X), X)


def test_a_handler_may_close_the_host(host, gate, on_signal):
    on_signal(lambda *_: host.close())
    with pytest.raises(ophost.Unavailable, match="closed"):
        host.ops.hold(gate.flags, X)
    wait_until(lambda: not alive(gate.flags[0]))


def test_a_handler_may_not_call_an_op(host, gate, on_signal):
    on_signal(lambda *_: host.ops.copy(X))
    with pytest.raises(ophost.Unavailable, match="signal handler"):
        host.ops.hold(gate.flags, X)
    assert_same(host.ops.copy(X), X)


def test_closing_ends_other_threads_calls(host, gate, pool):
    finished = host.ops.copy.submit(X)
    wait_until(finished.done)
    calls = [pool.submit(host.ops.hold, gate.flags, X) for _ in range(2)]
    calls.append(pool.submit(host.ops.hold.submit(gate.flags, X).result))
    pid = gate.wait_for_op()
    host.close()
    assert [type(call.exception(PATIENCE_S)) for call in calls] == [ophost.Unavailable] * 3
    wait_until(lambda: not alive(pid))
    assert_same(finished.result(), X)


def test_a_closed_host_refuses_everything(host):
    op = host.ops.copy
    host.close()
    host.close()
    uses = [host.list, host.trim, op.warm, lambda: op(X), lambda: op.submit(X)]
    uses += [lambda: op.infer(X), lambda: op.schema, lambda: host.empty(1), lambda: host.op("copy")]
    for use in uses:
        with pytest.raises(ophost.Unavailable, match="closed"):
            use()


def test_the_interpreter_exits_cleanly_in_the_middle_of_calls():
    source = """
        import threading
        gate = Gate(host)
        future = host.ops.hold.submit(gate.flags, floats(9))
        for wait in (future.result, lambda: host.ops.hold(gate.flags, floats(9))):
            threading.Thread(target=wait, daemon=True).start()
        print(gate.wait_for_op())
    """
    pid = int(run_script(source))
    wait_until(lambda: not alive(pid))


def test_a_future_can_be_asked_while_it_runs(host, gate):
    future = host.ops.hold.submit(gate.flags, X)
    with pytest.raises(TimeoutError, match="still running"):
        future.result(0.01)
    assert not future.done() and future.version is None
    gate.open()
    assert future.result() is future.result()
    assert future.done() and future.exception() is None
    assert not future.cancel() and not future.cancelled()
    assert future.version == host.ops.hold.version is not None


def test_many_threads_may_wait_for_one_future(host, gate, pool):
    future = host.ops.hold.submit(gate.flags, X)
    waits = [pool.submit(future.result) for _ in range(8)]
    gate.wait_for_op()
    gate.open()
    assert all(wait.result(PATIENCE_S) is future.result() for wait in waits)


def test_a_future_holds_its_calls_error(host):
    future = host.ops.misbehave.submit(how="segfault")
    assert isinstance(future.exception(), ophost.OpCrashed)
    with pytest.raises(ophost.OpCrashed):
        future.result()


def test_cancel_stops_a_running_call_under_a_waiting_thread(host, gate, pool):
    future = host.ops.hold.submit(gate.flags, X)
    wait = pool.submit(future.result)
    gate.wait_for_op()
    assert future.cancel() and future.cancelled()
    assert isinstance(wait.exception(PATIENCE_S), ophost.Cancelled)
    assert_same(host.ops.copy(X), X)


def test_awaiting_leaves_the_loop_running(host, gate):
    async def open_gate():
        await asyncio.to_thread(gate.wait_for_op)
        gate.open()

    async def main():
        copies = [host.ops.copy.submit(X + i) for i in range(300)]
        return await asyncio.gather(host.ops.hold.submit(gate.flags, X), open_gate(), *copies)

    held, _, *copies = asyncio.run(main())
    assert_same(held, X)
    assert [copy[0] for copy in copies] == list(range(300))


def test_an_awaited_call_reports_its_crash_and_its_deadline(host, gate):
    async def main():
        with pytest.raises(ophost.OpCrashed):
            await host.ops.misbehave.submit(how="abort")
        with pytest.raises(ophost.Timeout):
            await host.ops.hold.submit(gate.flags, X, timeout=0.1)
        return await host.ops.copy.submit(X)

    assert_same(asyncio.run(main()), X)


def test_cancelling_the_task_cancels_the_call(host, gate):
    future = host.ops.hold.submit(gate.flags, X)
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(future, 0.05))
    assert isinstance(future.exception(PATIENCE_S), ophost.Cancelled)


def test_several_tasks_may_await_one_future(host, gate):
    async def main():
        future = host.ops.hold.submit(gate.flags, X)

        async def wait():
            return await future

        asyncio.get_running_loop().call_later(0.01, gate.open)
        return await asyncio.wait_for(asyncio.gather(wait(), wait()), PATIENCE_S)

    first, second = asyncio.run(main())
    assert first is second


@pytest.mark.parametrize("elsewhere", [False, True], ids=["in the loop", "in a thread"])
def test_a_task_wakes_when_another_takes_the_result_first(host, gate, pool, elsewhere):
    future = host.ops.hold.submit(gate.flags, X)

    def take():
        gate.open()
        return pool.submit(future.result).result() if elsewhere else future.result()

    async def wait():
        asyncio.get_running_loop().call_soon(take)
        return await future

    assert_same(asyncio.run(asyncio.wait_for(wait(), PATIENCE_S)), X)


def test_closing_wakes_a_coroutine(host, gate):
    async def main():
        asyncio.get_running_loop().call_soon(host.close)
        await host.ops.hold.submit(gate.flags, X)

    with pytest.raises(ophost.Unavailable):
        asyncio.run(main())


def test_loops_and_waiting_threads_share_one_host(host, pool):
    async def awaiting(seed):
        for _ in range(300):
            gate = Gate(host)
            asyncio.get_running_loop().call_soon(gate.open)
            assert_same(await host.ops.hold.submit(gate.flags, X + seed), X + seed)

    def blocking():
        for _ in range(1000):
            assert_same(host.ops.copy.submit(X).result(), X)

    jobs = [pool.submit(asyncio.run, awaiting(seed)) for seed in range(3)]
    for job in [*jobs, pool.submit(blocking)]:
        job.result(PATIENCE_S)
