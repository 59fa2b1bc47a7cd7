"""Other libraries' GPU arrays, on the stand-in CUDA driver."""

import gc
import os
import pickle
import sys
import threading

import numpy as np
import pytest

import ophost
from standin_arrays import CUPY, Array, CupyArray, Stream, counts
from support import DEVICE_OPS, STANDIN, assert_refused, assert_same, floats

pytestmark = pytest.mark.skipif(not STANDIN, reason="$OPHOST_TEST_STANDIN is not set")

X, Y = floats(20, 30), floats(20, 30)[::-1]


@pytest.fixture
def host(device_host, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", CUPY)
    return device_host


@pytest.fixture(params=[Array, CupyArray], ids=["any library", "cupy"])
def kind(request):
    return request.param


def test_results_are_of_the_inputs_kind_and_never_cross_to_the_host(host, kind, call):
    x, y = kind(X), kind(Y)
    before = counts()
    z = call(host.ops.axpy, x, y, a=2)
    assert (counts() - before).tolist() == [0, 0, X.nbytes + Y.nbytes]
    before = counts()
    again = call(host.ops.axpy, z, z, device=x.device)
    assert (counts() - before).tolist() == [0, 0, 0]
    assert type(z) is type(again) is kind
    assert_same(again.get(), 4 * X + 2 * Y)


def test_out_and_mutable_inputs_are_written(host, kind, call):
    x, out = kind(X), kind(0 * X)
    assert call(host.ops.bump, x) is x
    assert call(host.ops.axpy, x, x, out=out) is out
    assert_same(out.get(), 2 * X + 2)


def test_the_first_input_decides_the_kind(host):
    ours, theirs = host.tensor(X, "cuda"), Array(Y)
    assert type(host.ops.axpy(ours, theirs)) is ophost.Tensor
    assert type(host.ops.axpy(theirs, ours)) is Array


def test_a_dtype_that_the_library_lacks_gives_a_tensor(host, kind):
    [blank] = host.ops.blanks([kind(X[0])], np.array([1]))
    assert (type(blank), blank.dtype, blank.device) == (ophost.Tensor, "bfloat16", "cuda:0")


def test_a_library_shares_a_tensors_memory_and_keeps_it(host):
    tensor = host.tensor(X, "cuda")
    view = Array.from_dlpack(tensor)
    host.ops.bump(tensor)
    del tensor
    gc.collect()
    host.trim()
    host.tensor(Y, "cuda")
    host.close()
    assert_same(view.get(), X + 1)


def test_a_copy_can_be_asked_for(host):
    tensor = host.tensor(X, "cuda")

    class Copier:
        __dlpack_device__ = tensor.__dlpack_device__

        def __dlpack__(self, **options):
            return tensor.__dlpack__(**options, copy=True)

    copy = Array.from_dlpack(Copier())
    host.ops.bump(tensor)
    assert_same(copy.get(), X)


def test_a_librarys_array_is_copied_to_any_device(host, kind):
    assert_same(host.tensor(kind(X), "cpu"), X)
    for device in ("cuda:0", "cuda:1", "opencl:0"):
        tensor = host.tensor(kind(X), device)
        assert tensor.device == device
        assert_same(tensor.numpy(), X)


def test_the_arrays_gpu_runs_the_op(host, kind):
    x = kind(X, number=1)
    z = host.ops.axpy(x, x)
    assert z.device.id == 1
    assert_same(z.get(), 2 * X)
    assert host.ops.axpy.infer(x, x)[0].device == host.empty(1, device=x.device).device == "cuda:1"
    assert_refused(lambda: host.ops.axpy(x, kind(X)), "cuda:0", "cuda:1", "one device")


def assert_follows(stream, array, use):
    """use(timeout) must wait for a write to the array that is queued on the stream."""
    assert_same(use(None), X)
    with stream.held() as release:
        array.fill(7)
        with pytest.raises(ophost.Timeout, match="stream was still busy"):
            use(0.05)
        threading.Timer(0.05, release.set).start()
        assert_same(use(None), np.full_like(X, 7))


def test_a_call_follows_the_current_stream(host, kind, call):
    x, zero = kind(X), host.tensor(0 * X, "cuda")
    with Stream() as stream:
        assert_follows(stream, x, lambda t: call(host.ops.axpy, zero, x, timeout=t).numpy())


def test_a_call_follows_the_streams_of_two_libraries(host):
    zero, x, own = CupyArray(0 * X), Array(X), Stream()
    x.stream = lambda: own
    with Stream():
        assert_follows(own, x, lambda t: host.ops.axpy(zero, x, timeout=t).get())


def test_a_call_on_tensors_follows_the_frameworks_stream(host):
    x = host.tensor(X, "cuda")
    with Stream() as stream:
        view = CupyArray.from_dlpack(x)
        assert_follows(stream, view, lambda t: host.ops.axpy(x, x, a=0, timeout=t).numpy())


def test_a_copy_follows_the_stream_even_after_close(host):
    x = host.tensor(X, "cuda")
    host.close()
    with Stream() as stream, stream.held() as release:
        CupyArray.from_dlpack(x).fill(7)
        threading.Timer(0.1, release.set).start()
        assert_same(x.numpy(), np.full_like(X, 7))


def test_a_call_during_capture_is_refused_and_leaves_the_capture_whole(host, call):
    x, tensor = CupyArray(X), host.tensor(X, "cuda")
    with Stream() as stream, stream.captured():
        assert_refused(lambda: call(host.ops.axpy, x, x), "graph is being captured")
        assert_refused(lambda: call(host.ops.bump, tensor), "graph is being captured")
        assert_refused(tensor.numpy, "graph is being captured")
    assert_same(host.ops.axpy(x, tensor).get(), 2 * X)


def test_legacy_ipc_is_the_users_choice(host, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", STANDIN, prepend=os.pathsep)
    monkeypatch.setenv("OPHOST_SANDBOX", "off")  # the stand-in's handles are files
    x = Array(X)
    with ophost.connect(plugins=DEVICE_OPS, cuda_ipc=True) as sharing:
        for user, n_copies in ((sharing, 0), (pickle.loads(pickle.dumps(sharing)), 0), (host, 2)):
            before = counts()
            user.ops.bump(x)
            assert (counts() - before).tolist() == [0, 0, n_copies * X.nbytes]
    assert_same(x.get(), X + 3)
    assert_refused(lambda: ophost.connect(cuda_ipc="no"), "cuda_ipc", "True or False")


def test_dropped_tensors_give_their_memory_back(host):
    with pytest.raises(ophost.LimitExceeded, match="out of memory"):
        [host.empty(2**28, "uint8", device="cuda") for _ in range(5)]
    for _ in range(8):
        assert Array.from_dlpack(host.empty(2**26, device="cuda")).shape == (2**26,)
