"""Gives the tests a cache of their own, and connections to private daemons."""

import ctypes
import os

import pytest

import ophost
from kernel_support import Target, needs_cuda
from support import DEVICE_OPS, MODEL_OPS, OPS, STANDIN, Gate


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test may find a daemon or a cache that belongs to whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPHOST_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
        patch.setenv("STANDIN_IPC_DIR", os.fspath(tmp_path_factory.mktemp("ipc")))
        patch.delenv("OPHOST_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="session")
def daemon(_own_environment):
    with ophost.connect(plugins=[OPS, MODEL_OPS]) as owner:
        yield owner.address


@pytest.fixture
def host(daemon):
    """A new connection, and so new workers, on a daemon that has built the test ops."""
    with ophost.connect(daemon) as connection:
        yield connection


@pytest.fixture(scope="session")
def device_daemon(_own_environment):
    """It and this process get the stand-in CUDA driver, unless they are to use a real GPU."""
    with pytest.MonkeyPatch.context() as patch:
        if STANDIN:
            paths = filter(None, [STANDIN, os.environ.get("LD_LIBRARY_PATH")])
            patch.setenv("LD_LIBRARY_PATH", os.pathsep.join(paths))
            assert ctypes.CDLL(os.path.join(STANDIN, "libcuda.so.1")).cuInit(0) == 0
        owner = ophost.connect(plugins=[DEVICE_OPS, OPS])
    with owner:
        yield owner.address


@pytest.fixture
def device_host(device_daemon):
    with ophost.connect(device_daemon) as connection:
        yield connection


@pytest.fixture(params=["cpu", "precise", "opencl", pytest.param("cuda", marks=needs_cuda)])
def target(request):
    """Each kind of code that a kernel compiles to."""
    on_device = request.param in ("opencl", "cuda")
    return Target(request.getfixturevalue("device_host" if on_device else "host"), request.param)


@pytest.fixture(scope="session")
def thread_daemons(_own_environment, tmp_path_factory):
    """The addresses of one whose workers have one thread, and of one whose have three."""
    empty = tmp_path_factory.mktemp("no_plugins")
    with (
        ophost.connect(plugins=empty, threads=1) as one,
        ophost.connect(plugins=empty, threads=3) as three,
    ):
        yield one.address, three.address


@pytest.fixture(params=["called", "submitted"])
def call(request):
    """call(op, ...) gives the op's result, by each of the two ways."""
    if request.param == "called":
        return lambda op, *inputs, **keywords: op(*inputs, **keywords)
    return lambda op, *inputs, **keywords: op.submit(*inputs, **keywords).result()


@pytest.fixture
def gate(host):
    return Gate(host)
