"""Versions reach every node, whichever nodes, daemons and keepers come and go."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
import ray

import ophost
import ophost.ray
from ophost._ray_keeper import Lease
from ray_support import IS_ISOLATED, daemon_pid, on, programs
from support import Gate, alive, constant_manifest, floats, parent_of, save_plugin, wait_until

__test__ = IS_ISOLATED

# The old worker of a connection serves until its new one has loaded this.
SLOW_START = (
    "#include <unistd.h>\n__attribute__((constructor)) void slow(void) { usleep(200000); }\n"
)
PICKY = '#ifdef ODD_NODE\n#error "not on this node"\n#endif\n'
TWICE = """
@ophost.kernel
def twice(a):
    out = output_tensor(a.shape, a.dtype)
    for i in range(len(a)):
        out[i] = 2 * a[i]
    return out
"""
COUNTER = {
    "code": """
        #include <ophost/op.h>
        void *create(oph_context *ctx) { static int32_t total; return &total; }
        int count(oph_context *ctx, oph_tensor *y)
        {
            *(int32_t *)y->data = *(int32_t *)oph_state(ctx) += STEP;
            return 0;
        }
    """,
    "ops": {"count": {"outputs": {"y": "int32[]"}, "stateful": True, "create": "create"}},
}


def send_from(cluster, manifest):
    with tempfile.TemporaryDirectory() as folder:
        [plugin] = cluster.load(save_plugin(Path(folder, "answer"), manifest))
    return plugin["version"]


def wait_for(path):
    """For as long as the test may last: a new node has much to start."""
    while not path.exists():
        time.sleep(0.01)


def lineage(pid):
    """The arguments of a process and of its parent."""
    try:
        return "".join(Path(f"/proc/{p}/cmdline").read_text() for p in (pid, parent_of(pid)))
    except OSError:
        return ""


def answer(op):
    return int(op()), op.version


def answers(nodes, cluster):
    return {on(node, lambda: answer(cluster.ops.answer)) for node in nodes.both}


def test_no_call_is_stale_once_load_has_returned(nodes, cluster, send):
    send(0)
    holders = [nodes.holding(cluster.ops.answer, node) for node in nodes.both]
    ray.get([holder.run.remote(answer) for holder in holders])
    for value in [1, 2]:
        version = send(value, code=SLOW_START + constant_manifest("answer", value)["code"])
        assert answer(cluster.ops.answer) == (value, version)
        assert ray.get([holder.run.remote(answer) for holder in holders]) == [(value, version)] * 2
        assert answers(nodes, cluster) == {(value, version)}


def test_a_version_is_the_same_as_on_one_machine(nodes, cluster, tmp_path):
    """Its header lies outside the plugin, and beside it is a kernel file and other Python."""
    (tmp_path / "value.h").write_text("#define VALUE 5\n")
    manifest = constant_manifest("five", "VALUE") | {"version": "1.2", "include": [".."]}
    manifest["code"] = '#include "value.h"\n' + manifest["code"]
    save_plugin(tmp_path / "five", manifest)
    (tmp_path / "twice.py").write_text(TWICE)
    (tmp_path / "notes.py").write_text("print('no kernel')\n")
    with ophost.connect(plugins=tmp_path) as host:
        expected = {op["name"]: op["version"] for op in host.list() if op["plugin"] != "bundled"}
    sent = on(nodes.other, cluster.load, tmp_path)
    (tmp_path / "value.h").unlink()
    assert {plugin["name"]: plugin["version"] for plugin in sent} == expected
    assert on(nodes.head, answer, cluster.ops.five) == (5, expected["five"])
    assert on(nodes.head, cluster.ops.twice, floats(3)).tolist() == [0, 2, 4]
    for name in expected:
        cluster.unload(name)


def test_a_broken_version_is_reported_and_the_old_one_serves(nodes, cluster, send):
    version = send(1)
    with pytest.raises(ophost.BuildError, match=r"(?s)on node \w+ .*no_such_name"):
        send("no_such_name")
    with pytest.raises(ophost.BuildError, match="sorces"):
        send(2, sorces=[])
    assert answers(nodes, cluster) == {(1, version)}


def test_one_broken_plugin_keeps_its_whole_folder_out(nodes, cluster, send, tmp_path):
    version = send(1)
    for name, value in {"added": 1, "answer": 2, "broken": "no_such_name"}.items():
        save_plugin(tmp_path / name, constant_manifest(name, value))
    with pytest.raises(ophost.BuildError, match="no_such_name"):
        cluster.load(tmp_path)
    assert answers(nodes, cluster) == {(1, version)}
    assert not any(on(node, hasattr, cluster.ops, "added") for node in nodes.both)


def test_an_op_that_has_gone_does_not_go_on_serving(nodes, cluster, send):
    send(1)
    holder = nodes.holding(cluster.ops.answer)
    for remove in (
        lambda: send(1, **constant_manifest("renamed", 1)),
        lambda: cluster.unload("answer"),
    ):
        version = send(2)
        assert ray.get(holder.run.remote(answer)) == (2, version)
        remove()
        with pytest.raises(ophost.NotFound, match="answer"):
            ray.get(holder.run.remote(answer))


def test_a_state_lasts_through_other_loads_and_its_loss_is_reported(nodes, cluster, send, tmp_path):
    def send_counter(step):
        cluster.load(save_plugin(tmp_path / "counter", COUNTER | {"constants": {"STEP": step}}))

    def count():
        return ray.get(holder.run.remote(lambda op: int(op())))

    send_counter(1)
    holder = nodes.holding(cluster.ops.count)
    assert [count(), count()] == [1, 2]
    send(1)
    assert count() == 3
    send_counter(10)
    with pytest.raises(ophost.StateLost):
        count()
    assert count() == 10
    cluster.unload("counter")


def test_a_forked_child_follows_a_new_version(cluster, send):
    def child():
        theirs.send(answer(op))
        theirs.recv()
        theirs.send(answer(op))

    version, op = send(1), cluster.ops.answer
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    op.warm()
    process = context.Process(target=child)
    process.start()
    theirs.close()
    assert ours.recv() == (1, version)
    ours.send(version := send(2))
    assert ours.recv() == (2, version)
    process.join()


@pytest.mark.parametrize("victim", ["daemon", "daemon and its state", "keeper"])
@pytest.mark.parametrize("loads", [False, True], ids=["then a call", "then a load"])
def test_a_daemon_comes_back_with_the_newest_version(nodes, cluster, send, victim, loads):
    expected = 1, send(1)
    holder = nodes.holding(cluster.ops.answer)
    assert ray.get(holder.run.remote(answer)) == expected
    pid, address = on(nodes.other, lambda: (daemon_pid(cluster), cluster.address))
    if victim == "daemon and its state":
        shutil.rmtree(f"{address}/state/loaded")
    os.kill(parent_of(pid) if victim == "keeper" else pid, signal.SIGKILL)
    wait_until(lambda: not alive(pid))
    if victim == "daemon and its state":  # a call that came sooner might find its op missing
        wait_until(lambda: not Lease(Path(address)).holds())
    if loads:
        expected = 2, send(2)
    assert ray.get(holder.run.remote(answer)) == expected
    assert on(nodes.other, daemon_pid, cluster) != pid


def test_a_call_that_runs_when_its_daemon_dies_fails_alone(cluster):
    gate, pid = Gate(cluster), daemon_pid(cluster)
    future = cluster.ops.hold.submit(gate.flags, floats(1))
    gate.wait_for_op()
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(ophost.OpCrashed, match="daemon"):
        future.result()
    assert daemon_pid(cluster) != pid


def test_a_version_that_one_node_cannot_build_is_never_passed_over(nodes, cluster, send):
    send(1, code=PICKY + constant_manifest("answer", 1)["code"])
    late = nodes.add({"CC": "cc -DODD_NODE"})
    try:
        with pytest.raises(ophost.BuildError, match=f"(?s){late.node_id[:12]}.*not on this node"):
            on(late, answer, cluster.ops.answer)
        version = on(late, send_from, cluster, constant_manifest("answer", 2))
        assert on(late, answer, cluster.ops.answer) == (2, version)

        with pytest.raises(ophost.BuildError, match=late.node_id[:12]):
            send(3, code=PICKY + constant_manifest("answer", 3)["code"])
        assert answers(nodes, cluster) == {on(late, answer, cluster.ops.answer)} == {(2, version)}
    finally:
        nodes.kill(late)
    version = send(4)
    assert answers(nodes, cluster) == {(4, version)}


@pytest.mark.parametrize("submits", [False, True], ids=["called", "submitted"])
def test_no_row_is_lost_when_a_node_is_killed_in_mid_job(nodes, cluster, send, tmp_path, submits):
    """One of the two nodes finishes a batch, and is killed while an op runs on it."""
    version = send(7)
    doomed = nodes.other.node_id
    served, stuck, killed = (tmp_path / name for name in ("served", "stuck", "killed"))

    def hold_for_ever(gate, ids):
        threading.Thread(target=lambda: (wait_until(lambda: gate[0]), stuck.touch())).start()
        return (
            cluster.ops.hold.submit(gate, ids).result() if submits else cluster.ops.hold(gate, ids)
        )

    def batch(rows):
        ids, gate = rows["id"].astype(np.float32), cluster.empty(2, "int32")
        is_doomed = ray.get_runtime_context().get_node_id() == doomed
        if not is_doomed:
            wait_for(killed)
        value, version = answer(cluster.ops.answer)
        gate[:] = 0, not (is_doomed and served.exists())
        y = cluster.ops.hold(gate, ids) * value if gate[1] else hold_for_ever(gate, ids)
        served.touch()
        return {"id": rows["id"], "y": y, "version": np.full(len(y), version)}

    job = ray.data.range(1200, override_num_blocks=12).map_batches(batch)
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(job.take_all)
        try:
            wait_for(stuck)
            theirs = {pid for pid in programs() if doomed[:12] in lineage(pid)}
            [keeper] = {parent_of(pid) for pid in theirs} - theirs
            # The worst order for a node to die in: the task sees its op's end before its own.
            os.kill(parent_of(keeper), signal.SIGSTOP)
            os.kill(keeper, signal.SIGKILL)
            wait_until(lambda: not theirs & programs())
            wait([rows], timeout=1)  # time in which to fail, if it is going to
        finally:
            nodes.kill(nodes.other)
            killed.touch()
    nodes.other = nodes.add()
    rows = sorted((row["id"], row["y"], row["version"]) for row in rows.result())
    assert rows == [(i, 7 * i, version) for i in range(1200)]
    assert len(theirs) >= 3  # its daemon, and a worker for each plugin
    assert on(nodes.other, answer, cluster.ops.answer) == (7, version)


def test_a_daemon_that_cannot_start_gives_its_reason(nodes, cluster):
    before = programs()
    with pytest.raises(ophost.InvalidArgument, match="--no-such-flag"):
        ophost.ray.connect(flags=["--no-such-flag"])
    wait_until(lambda: programs() <= before)


def test_nothing_is_left_when_the_driver_is_killed(nodes, cluster):
    source = """if True:
        import sys, numpy, ray, ophost.ray
        ray.init(address=sys.argv[1], log_to_driver=False)
        cluster = ophost.ray.connect()
        print(cluster.ops.softmax(numpy.zeros(1, "f4")), flush=True)
        sys.stdin.read()
    """
    before = programs()
    command = [sys.executable, "-c", source, nodes.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        try:
            assert driver.stdout.readline() == b"[1.]\n"
            assert len(programs() - before) >= 3  # two daemons and a worker
        finally:
            driver.kill()
    wait_until(lambda: programs() <= before)
