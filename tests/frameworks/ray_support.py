"""A Ray cluster of two nodes on this machine, and what the tests of the bridge share."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import ophost.ray
from support import OPS, alive, constant_manifest, parent_of, save_plugin

IS_ISOLATED = "OPHOST_TEST_RAY" in os.environ  # by test_ray.py, the only way to run these tests

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_memory_monitor_refresh_ms": "0",
}
# A killed node refuses its health checks at once, so only their number decides when it is dead.
SYSTEM_CONFIG = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


class Nodes:
    """Each has a cache of its own, so none can use another's snapshots or builds."""

    def __init__(self, folder):
        self._folder, self._ray, self._holders = folder, Cluster(), {}
        self.head = self.add(include_dashboard=False, _system_config=SYSTEM_CONFIG)
        self.address = self._ray.address

    def add(self, environment=(), **options):
        cache = tempfile.mkdtemp(prefix="cache", dir=self._folder)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {"OPHOST_CACHE": cache, **dict(environment)}.items():
                patch.setenv(name, value)
            return self._ray.add_node(
                num_cpus=1, object_store_memory=100 << 20, node_ip_address="127.0.0.1", **options
            )

    @property
    def both(self):
        return [self.head, self.other]

    def holding(self, kept, node=None):
        """One actor on each node serves all the tests, since a new one takes a second."""
        node = node or self.other
        if node.node_id not in self._holders:
            self._holders[node.node_id] = Holder.options(**pinned(node)).remote(None)
        self._holders[node.node_id].keep.remote(kept)
        return self._holders[node.node_id]

    def kill(self, node):
        self._ray.remove_node(node, allow_graceful=False)

    def shutdown(self):
        self._ray.shutdown()


@pytest.fixture(scope="session")
def nodes():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name, value in {**ENVIRONMENT, "RAY_TMPDIR": folder}.items():
            patch.setenv(name, value)
        nodes = Nodes(folder)
        try:
            nodes.other = nodes.add()
            ray.init(address=nodes.address)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(scope="session")
def cluster(nodes):
    with ophost.ray.connect(plugins=OPS, flags=["--threads=1"]) as cluster:
        yield cluster


@pytest.fixture
def send(cluster, tmp_path):
    """send(n) loads a version of the plugin `answer`, whose op gives n. Its files are then gone."""

    def send(value, **keys):
        folder = save_plugin(tmp_path / "answer", constant_manifest("answer", value) | keys)
        try:
            [plugin] = cluster.load(folder)
        finally:
            shutil.rmtree(folder)
        return plugin["version"]

    yield send
    with contextlib.suppress(ophost.NotFound):
        cluster.unload("answer")


def pinned(node):
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node.node_id, soft=False)}


@ray.remote(max_retries=0)
def _apply(function, *arguments):
    return function(*arguments)


def on(node, function, *arguments):
    """Runs it as a task on that node."""
    return ray.get(_apply.options(**pinned(node)).remote(function, *arguments))


@ray.remote(num_cpus=0)
class Holder:
    """An actor that keeps what it was given."""

    def __init__(self, kept):
        self.kept = kept

    def keep(self, kept):
        self.kept = kept

    def run(self, function, *arguments):
        return function(self.kept, *arguments)


def programs():
    """The pids of ophost's daemons, gateways, builders and workers in this namespace."""
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "exe").readlink().name.startswith("ophost") and alive(folder.name):
                found.add(int(folder.name))
    return found


def daemon_pid(cluster):
    """Of the caller's node."""
    return parent_of(int(cluster.ops.misbehave(how="well")))
