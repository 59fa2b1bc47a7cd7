"""Calls from tasks, actors and datasets: errors, layouts, lifetimes, edge tensors and forks."""

import gc
import multiprocessing
import os
import re
from pathlib import Path

import numpy as np
import pytest
import ray
from ray.exceptions import RayTaskError

import ophost
import ophost.ray
from ray_support import IS_ISOLATED, Holder, daemon_pid, on, pinned, programs
from support import OPS, assert_refused, assert_same, floats, wait_until

__test__ = IS_ISOLATED

ROOT = Path(__file__).parents[2]


def test_each_node_has_one_daemon_for_its_tasks_and_actors(nodes, cluster):
    pids = [on(node, daemon_pid, cluster) for node in nodes.both]
    assert pids[0] != pids[1]
    holders = [nodes.holding(cluster, node) for node in nodes.both]
    assert ray.get([holder.run.remote(daemon_pid) for holder in holders]) == pids
    assert daemon_pid(cluster) == pids[0]


def test_a_connection_outlasts_its_task(nodes, cluster):
    def pids(op):
        return os.getpid(), int(op(how="well"))

    seen = {on(nodes.other, pids, cluster.ops.misbehave) for _ in range(8)}
    assert len(seen) == len(dict(seen)) < 8


def test_an_op_keeps_its_attributes_and_modes_on_another_node(nodes, cluster):
    def use(op):
        specs = op.infer(("float32", (None, 3)), floats(3))
        return op(floats(2, 3), floats(3)), specs, str(op._local())

    op = cluster.op("scale", factor=3.0).using(precise=True).using(deterministic=True)
    y, specs, local = on(nodes.other, use, op)
    assert_same(y, floats(2, 3) * floats(3) * 3)
    assert specs == [("float32", (None, 3))]
    assert "factor=3.0" in local and "precise" in local and "deterministic" in local


def test_bad_input_is_refused_by_name_before_any_task(cluster, tmp_path):
    with pytest.raises(ophost.NotFound, match="no_such_op"):
        cluster.op("no_such_op")
    assert not hasattr(cluster.ops, "no_such_op")
    assert_refused(lambda: cluster.op("scale", facter=2.0), "facter")
    assert_refused(lambda: ophost.ray.connect(flags="--strict"), "flags")
    with pytest.raises(ophost.NotFound, match="missing"):
        cluster.load(tmp_path / "missing")
    with pytest.raises(ophost.NotFound, match=re.escape(str(tmp_path))):
        cluster.load(tmp_path)
    with pytest.raises(ophost.NotFound, match="never_loaded"):
        cluster.unload("never_loaded")


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda ops: ops.misbehave(how="segfault"), ophost.OpCrashed, "SIGSEGV"),
        (lambda ops: ops.hold(np.zeros(2, "i4"), floats(1), timeout=0.1), ophost.Timeout, "hold"),
        (lambda ops: ops.scale(np.zeros(1, "i4"), floats(1)), ophost.InvalidArgument, "int32"),
    ],
    ids=["crash", "deadline", "dtype"],
)
def test_a_fault_is_a_task_error_and_the_next_task_succeeds(nodes, cluster, call, kind, words):
    holder = nodes.holding(cluster.ops)
    for run in (lambda f: on(nodes.other, f, cluster.ops), lambda f: ray.get(holder.run.remote(f))):
        with pytest.raises(kind, match=words) as caught:
            run(call)
        assert isinstance(caught.value, RayTaskError)
        assert_same(run(lambda ops: ops.copy(floats(5))), floats(5))


def test_a_crash_fails_a_dataset_and_the_next_succeeds(cluster):
    def run(how):
        def batch(rows):
            cluster.ops.misbehave(how=how)
            return {"id": cluster.ops.copy(rows["id"])}

        return ray.data.range(8, override_num_blocks=2).map_batches(batch).take_all()

    with pytest.raises(RayTaskError, match="SIGABRT"):
        run("abort")
    assert sorted(row["id"] for row in run("well")) == [*range(8)]


VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[1::2, 3:],
    lambda x: x[::-1, ::-1],
    lambda x: np.broadcast_to(x[1], (3, len(x[1]))),
    lambda x: x.reshape(-1).view(np.uint8)[1:-3].view(np.float32),
    lambda x: x.view(">f4"),
]


@pytest.mark.parametrize("shape", [(4, 6), (400, 600)], ids=["inline", "object store"])
def test_views_of_rays_arrays_are_read_in_every_position(nodes, cluster, shape):
    def swap_all(x, fortran):
        assert not x.flags.writeable and not fortran.flags.c_contiguous
        views = [fortran, *(view(x) for view in VIEWS)]
        for a, b in zip(views, views[::-1], strict=True):
            new_a, new_b = cluster.ops.swap(a, b)
            assert_same(new_a, b)
            assert_same(new_b, a)
        return len(views)

    x = floats(*shape)
    assert on(nodes.other, swap_all, ray.put(x), ray.put(np.asfortranarray(x))) == len(VIEWS) + 1


def test_out_may_be_strided_or_overlap_but_not_rays_own_array(nodes, cluster):
    def write(x):
        assert_refused(lambda: cluster.ops.copy(x + 1, out=x), "read-only")
        guarded, shifted = np.full((len(x), 3), -1, np.float32), cluster.empty(len(x))
        cluster.ops.copy(x, out=guarded[::-1, 1])
        shifted[:] = x
        cluster.ops.copy(shifted[:-1], out=shifted[1:])
        return x, guarded, shifted

    x = floats(100_000)
    same, guarded, shifted = on(nodes.other, write, ray.put(x))
    assert_same(same, x)
    assert (guarded[::-1, 1] == x).all() and (guarded[:, ::2] == -1).all()
    assert_same(shifted[1:], x[:-1])


def test_results_outlive_tasks_crashes_and_their_actor(nodes, cluster):
    def fill(kept, value):
        kept.append(cluster.ops.copy(np.full(50_000, value, np.float32))[::2])
        return kept[-1]

    holder = Holder.options(**pinned(nodes.other)).remote([])
    returned = ray.get([holder.run.remote(fill, i) for i in range(15)])
    with pytest.raises(ophost.OpCrashed):
        ray.get(holder.run.remote(lambda kept: cluster.ops.misbehave(how="exit")))
    kept = ray.get(holder.run.remote(lambda kept: [fill([], -1), *kept][1:]))
    ray.kill(holder)
    for results in (returned, kept):
        assert_same(np.stack(results), np.repeat(floats(15, 1), 25_000, axis=1))


def test_an_input_may_leave_the_object_store_during_a_submitted_call(nodes, cluster):
    def drop():
        gate = cluster.empty(2, "int32")
        gate[:] = 0
        future = cluster.ops.hold.submit(gate, ray.get(ray.put(floats(100_000))))
        gc.collect()
        ray.get(ray.put(-floats(100_000)))
        gate[1] = 1
        return future.result()

    assert_same(on(nodes.other, drop), floats(100_000))


def test_edge_tensors_keep_rank_dtype_and_values(nodes, cluster):
    edges = [np.array(2.5, "f4"), floats(0), floats(2, 0), np.array([True, False]), np.array(True)]
    results = on(nodes.other, lambda xs: [cluster.ops.copy(x) for x in xs], ray.put(edges))
    for result, x in zip(results, edges, strict=True):
        assert_same(result, x)


def test_sizes_past_32_bits_work_and_past_64_bits_are_refused(nodes, cluster):
    def huge():
        with pytest.raises((ophost.InvalidArgument, ophost.LimitExceeded), match="count_up"):
            cluster.ops.count_up(out_shape=(2**62, 2))
        x = cluster.empty(2**31 + 16, "uint8")
        x[0], x[-1] = 7, 9
        return cluster.ops.ends(x).tolist()

    assert on(nodes.other, huge) == [2**31 + 16, 7, 9]


def in_forks(function, count):
    """What function(i) returns or raises in each of that many children."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def child(i):
        try:
            results.put((i, function(i)))
        except ophost.Error as error:
            results.put((i, error))

    children = [context.Process(target=child, args=(i,)) for i in range(count)]
    for process in children:
        process.start()
    for process in children:
        process.join()
    assert [process.exitcode for process in children] == [0] * count
    return [result for _, result in sorted(results.get() for _ in children)]


def test_forks_of_a_task_get_their_own_answers_and_leave_the_parent_alone(nodes, cluster):
    def regions():
        return Path("/proc/self/maps").read_text().count("memfd:")

    def fork():
        copy, buffer = cluster.ops.copy, cluster.empty(1000)
        held = copy(floats(1000), out=buffer).copy(), copy(floats(1000))
        sums = in_forks(lambda i: copy(np.full(1000, i, "f4"), out=buffer).sum(), 4)
        before = regions()
        for _ in range(100):
            dropped = copy(floats(1000))
            if (pid := os.fork()) == 0:
                os._exit(0)
            del dropped
            os.waitpid(pid, 0)
        return sums, [*held, buffer, copy(floats(1000))], regions() - before

    sums, arrays, growth = on(nodes.other, fork)
    assert sums == [0, 1000, 2000, 3000] and growth <= 2
    for array in arrays:
        assert_same(array, floats(1000))


def test_a_fork_that_would_need_ray_says_so(nodes, cluster):
    holder = Holder.options(**pinned(nodes.other)).remote(cluster.ops.copy)
    [error] = ray.get(holder.run.remote(lambda op: in_forks(lambda _: op(floats(1)), 1)))
    assert isinstance(error, ophost.Unavailable) and "before the fork" in str(error)


def test_the_manuals_examples_run_and_leave_nothing(nodes, cluster, monkeypatch):
    before = programs()
    monkeypatch.chdir(ROOT)
    names = {"__name__": "__main__"}
    for example in re.findall(
        r"^```python\n(.*?)^```", Path("docs/ray.md").read_text(), re.M | re.S
    ):
        exec(example, names)
    wait_until(lambda: programs() <= before)
    for call in (lambda: names["scale"](floats(1), floats(1)), lambda: names["cluster"].load(OPS)):
        for run in (call, lambda call=call: on(nodes.other, call)):
            with pytest.raises(ophost.Unavailable, match="closed"):
                run()
