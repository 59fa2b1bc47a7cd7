"""A worker that is kept awake still gives way to reloads, threads and the end of its host."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ophost
from support import alive, assert_refused, constant_manifest, floats, wait_until, worker_pid


def running_threads(pid):
    stats = (task / "stat" for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(stat.read_text().rpartition(") ")[2][0] == "R" for stat in stats)


def test_a_reload_replaces_a_worker_that_spins(host):
    op = host.define(constant_manifest("answer", 1)).answer
    op.wake(math.inf)
    assert op() == 1
    [old] = [worker["pid"] for worker in host.status()["workers"] if running_threads(worker["pid"])]
    host.define(constant_manifest("answer", 2))
    assert op() == 2
    wait_until(lambda: not alive(old))


def test_many_threads_leave_one_spinning_and_closing_ends_it(host):
    pid, copy = worker_pid(host), host.ops.copy
    copy.wake(seconds=math.inf)
    with ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda i: copy(floats(1 << 18) + i)[0], range(64))
    assert [*sums] == [*range(64)]
    wait_until(lambda: running_threads(pid) == 1)
    assert_refused(lambda: copy.wake(-1), "-1")
    host.close()
    wait_until(lambda: not alive(pid))
    with pytest.raises(ophost.Unavailable):
        copy.wake()
