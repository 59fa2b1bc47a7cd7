"""fork, multiprocessing and pickling."""

import copy
import multiprocessing
import os
import pickle
import threading
import traceback
from pathlib import Path

import numpy as np
import pytest

import ophost
from support import (
    OPS,
    PATIENCE_S,
    alive,
    assert_same,
    constant_manifest,
    floats,
    parent_of,
    run_script,
    save_plugin,
    wait_until,
    worker_pid,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

X = floats(1000)


def fork(work):
    pid = os.fork()
    if pid == 0:
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return pid


def assert_succeed(*pids):
    assert [os.waitpid(pid, 0)[1] for pid in pids] == [0] * len(pids)


def test_children_get_their_own_answers_and_leave_the_parents_alone(host):
    scale = host.ops.scale
    buffer = host.empty(1000)
    buffer[:] = -1
    held = scale(X, X)

    def load(factor):
        for _ in range(200):
            assert_same(scale(X, X, factor=factor, out=buffer), X * X * factor)
            assert_same(scale(held, X), X * X * X)

    children = [fork(lambda factor=factor: load(factor)) for factor in (1, 2, 4, 8)]
    for i in range(200):
        assert_same(host.ops.copy(X + i), X + i)
    assert_succeed(*children)
    assert (buffer == -1).all()
    assert_same(held, X * X)


def test_a_childs_array_survives_the_parent_dropping_it(host):
    result = host.ops.copy(X)
    readable, writable = os.pipe()

    def check(mine):
        os.read(readable, 1)
        assert_same(mine, X)

    child = fork(lambda mine=result: check(mine))
    del result
    reused = [host.ops.copy(X * 0) for _ in range(20)]
    host.trim()
    os.write(writable, b"!")
    assert_succeed(child)
    assert not np.any(reused)
    os.close(readable)
    os.close(writable)


def test_a_child_closing_the_host_leaves_the_parent_connected(host):
    worker = worker_pid(host)
    assert_succeed(fork(host.close))
    assert worker_pid(host) == worker


def test_a_future_belongs_to_the_parent(host, gate):
    future = host.ops.hold.submit(gate.flags, X)

    def child():
        with pytest.raises(ophost.Unavailable, match="fork"):
            future.result()
        assert_same(host.ops.copy.submit(X).result(), X)

    assert_succeed(fork(child))
    gate.open()
    assert_same(future.result(), X)


def test_forking_while_other_threads_call(host):
    op, stop = host.ops.copy, threading.Event()

    def keep_calling():
        while not stop.is_set():
            op(X)
            op.submit(X).result()

    threads = [threading.Thread(target=keep_calling) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(20):
            assert_succeed(fork(lambda: assert_same(op(X), X)))
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_regions_do_not_pile_up_over_a_thousand_forks():
    source = """
        for i in range(1000):
            held = host.ops.copy(floats(1000))
            if (pid := os.fork()) == 0:
                os._exit(0)
            os.waitpid(pid, 0)
            if i in (99, 999):
                print(Path("/proc/self/maps").read_text().count("memfd:"))
    """
    early, late = map(int, run_script(source).split())
    assert 0 < late <= early


def call_both(host, op, value):
    return int(host.ops.answer()), op(floats(300), floats(300) + value)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_host_and_an_op_go_to_a_pool(host, method, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    host.define(constant_manifest("answer", 42))
    op = host.op("scale", factor=2.0)
    with multiprocessing.get_context(method).Pool(2) as pool:
        work = pool.starmap_async(call_both, [(host, op, value) for value in range(4)])
        results = work.get(PATIENCE_S)
    for value, (answer, y) in enumerate(results):
        assert answer == 42
        assert_same(y, floats(300) * (floats(300) + value) * 2)


def test_a_child_is_told_that_a_state_stayed_with_the_parent(host):
    tally = host.op("tally")
    assert tally() == 1

    def start_afresh():
        with pytest.raises(ophost.StateLost):
            tally()
        assert tally() == 1

    assert_succeed(fork(start_afresh))
    assert tally() == 2


def test_a_copy_of_a_host_is_a_new_connection_to_the_same_daemon(host):
    op = host.op("scale", factor=2.0)
    twin, twin_op = pickle.loads(pickle.dumps((host, op)))
    with twin:
        assert twin.address == host.address
        assert worker_pid(twin) != worker_pid(host)
        assert {twin_op} == {op}
        assert_same(twin_op(X, X), X * X * 2)
    assert_same(op(X, X), X * X * 2)
    assert copy.deepcopy([op])[0] is op


def test_a_pickle_outlives_its_private_daemon(tmp_path, monkeypatch):
    folder = save_plugin(tmp_path / "extra", constant_manifest("loaded", 1))
    monkeypatch.chdir(OPS.parent)
    with ophost.connect(plugins=[OPS.name]) as host:
        host.load(folder)
        saved = pickle.dumps((host, host.define(constant_manifest("defined", 2))))
        daemon = parent_of(worker_pid(host))
    wait_until(lambda: not alive(daemon))
    monkeypatch.chdir("/")
    revived, mine = pickle.loads(saved)
    with revived:
        assert (revived.ops.loaded(), mine.defined()) == (1, 2)
        assert_same(revived.ops.copy(X), X)


def test_errors_cross_processes(host):
    with pytest.raises(ophost.OpCrashed) as caught:
        host.ops.misbehave(how="abort")
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (type(twin), str(twin)) == (ophost.OpCrashed, str(caught.value))
