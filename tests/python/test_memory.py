"""How long memory lasts, what is not copied, and that nothing piles up."""

import asyncio
import gc
import os
import signal
import weakref
from pathlib import Path

import numpy as np
import pytest

import ophost
from support import (
    OPS,
    alive,
    assert_same,
    constant_manifest,
    floats,
    parent_of,
    start_script,
    wait_until,
    worker_pid,
)

MIB = 1 << 20


def holdings():
    """This process's resident bytes, fds and shared mappings."""
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    maps = Path("/proc/self/maps").read_text().count("memfd:")
    return np.array([resident, len(os.listdir("/proc/self/fd")), maps])


def assert_levels_off(work):
    work()
    before = holdings()
    work()
    growth = holdings() - before
    assert growth[0] < MIB and growth[1] <= 0 and growth[2] <= 0, growth


@pytest.mark.parametrize("size", [4, 100_000])
def test_every_result_that_is_kept_stays_intact(host, size):
    results = [host.ops.copy(floats(size) + i) for i in range(15)]
    with pytest.raises(ophost.OpCrashed):
        host.ops.misbehave(how="segfault")
    host.trim()
    for i, result in enumerate(results):
        assert result.flags.writeable
        assert_same(result, floats(size) + i)


def test_a_slice_outlives_its_array_and_its_host():
    with ophost.connect(plugins=OPS) as host:
        tail = host.ops.copy(floats(100_000))[-5:]
    del host
    gc.collect()
    assert_same(tail, floats(100_000)[-5:])


def test_a_large_result_is_shared_memory_and_so_is_not_copied(host, gate):
    gate.flags = host.ops.copy(np.zeros(1000, "i4"))[:2]
    future = host.ops.hold.submit(gate.flags, floats(1))
    gate.wait_for_op()  # the op has written to the result itself
    gate.open()
    assert_same(future.result(), floats(1))


@pytest.mark.parametrize("shared", [False, True], ids=["ordinary", "shared"])
def test_an_input_may_be_dropped_during_a_submitted_call(host, gate, shared):
    def filled(value):
        x = host.empty(10_000) if shared else np.empty(10_000, "f4")
        x[:] = value
        return x

    future = host.ops.hold.submit(gate.flags, filled(1))
    others = [filled(2) for _ in range(8)]
    gate.open()
    assert_same(future.result(), np.ones(10_000, "f4"))
    assert all((other == 2).all() for other in others)


def test_a_dropped_future_keeps_its_out_until_the_call_is_done(host, gate):
    out = np.zeros(10_000, "f4")
    host.ops.hold.submit(gate.flags, floats(10_000), out=out[:])
    dropped = weakref.ref(out)
    del out
    assert dropped() is not None
    out = dropped()
    gate.open()
    for _ in range(2):
        host.ops.copy.submit(floats(1)).result()
    assert_same(out, floats(10_000))
    del out
    assert dropped() is None


def test_a_million_calls_of_varied_sizes_leave_memory_flat(host):
    x, copy = floats(4096), host.ops.copy
    sizes = (2 ** np.random.default_rng(0).uniform(0, 12, 1000)).astype(int)
    views = [x[:size] for size in sizes]

    def work():
        for _ in range(500):
            for view in views:
                copy(view)

    assert_levels_off(work)


def test_futures_and_errors_leave_memory_flat(host):
    x, copy = floats(1000), host.ops.copy

    async def awaiting():
        for _ in range(2000):
            await copy.submit(x)

    def work():
        asyncio.run(awaiting())
        for _ in range(2000):
            copy.submit(x)
            copy.submit(x, out=np.empty(1000, ">f4")).result()
            with pytest.raises(ophost.InvalidArgument):
                copy(x, out_shape=(3,))

    assert_levels_off(work)


def test_a_thousand_reloads_leave_nothing_behind(host):
    manifests = [constant_manifest("answer", value) for value in range(2)]
    op = host.define(manifests[1]).answer

    def work():
        for i in range(500):
            host.define(manifests[i % 2])
            assert op() == i % 2

    assert_levels_off(work)


def test_a_private_daemon_that_is_killed_is_replaced():
    with ophost.connect(plugins=OPS) as host:
        held = host.ops.copy(floats(1000))

        def work():
            for _ in range(5):
                worker = worker_pid(host)
                os.kill(parent_of(worker), signal.SIGKILL)
                wait_until(lambda pid=worker: not alive(pid))
                assert_same(host.ops.copy(held), floats(1000))

        assert_levels_off(work)


def test_connections_leave_nothing_behind(daemon):
    def work():
        for _ in range(30):
            ophost.connect(daemon).ops.copy.submit(floats(1000)).result()

    assert_levels_off(work)


def test_dropping_a_host_and_its_ops_ends_the_private_daemon():
    host = ophost.connect(plugins=OPS)
    op = host.ops.copy
    daemon = parent_of(worker_pid(host))
    del host
    assert_same(op(floats(3)), floats(3))
    del op
    wait_until(lambda: not alive(daemon))


def test_killing_the_interpreter_ends_its_daemon_and_workers():
    with start_script("print(worker_pid(host), flush=True); time.sleep(1000)") as script:
        try:
            worker = int(script.stdout.readline())
            daemon = parent_of(worker)
        finally:
            script.kill()
    wait_until(lambda: not alive(worker) and not alive(daemon))
