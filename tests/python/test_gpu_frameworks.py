"""PyTorch's and CuPy's tensors, on a real GPU."""

import numpy as np
import pytest

import ophost
from support import DEVICE_OPS, HAS_GPU, assert_refused, assert_same, floats

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="$OPHOST_TEST_GPU is not set")

X = floats(200, 300)
SPIN = """extern "C" __global__ void spin(long long cycles)
{ for (long long start = clock64(); clock64() - start < cycles;) {} }"""
CYCLES = 500_000_000  # far longer than a call that does not wait


@pytest.fixture
def host(device_host):
    device_host.ops.axpy(X, X, device="cuda")  # no build may hide a missing wait
    return device_host


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_torch_in_gives_torch_out(host, torch, call):
    x = torch.from_numpy(X).cuda()
    z = call(host.ops.axpy, x.T, x.T, a=2, device=x.device)
    assert type(z) is torch.Tensor and z.device == x.device
    assert_same(call(host.ops.axpy, z, z).cpu().numpy(), 6 * X.T)
    assert host.ops.axpy.infer(x, x)[0].device == "cuda:0"
    assert_refused(lambda: call(host.ops.axpy, x, x.cpu()), "one device")


def test_torch_tensors_are_written(host, torch, call):
    x, out = torch.from_numpy(X).cuda(), torch.zeros(X.T.shape, device="cuda").T
    assert call(host.ops.bump, x) is x
    assert call(host.ops.axpy, x, x, out=out) is out
    assert_same(out.cpu().numpy(), 2 * X + 2)


def test_torch_works_without_the_exchange_api(host, torch, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)
    x = torch.from_numpy(X).cuda()
    assert_same(host.ops.axpy(x, x).cpu().numpy(), 2 * X)


def test_torch_shares_a_tensors_memory(host, torch):
    tensor = host.tensor(torch.from_numpy(X).cuda(), "cuda")
    view = torch.from_dlpack(tensor)
    view *= 2
    host.ops.bump(tensor)
    del tensor
    host.close()
    assert_same(view.cpu().numpy(), 2 * X + 1)


def test_a_call_follows_torchs_stream(host, torch, call):
    tensor = host.tensor(X, "cuda")
    for given in (torch.from_numpy(X).cuda(), tensor):
        view = torch.from_dlpack(given)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(CYCLES)
            view.fill_(7)
            z = call(host.ops.axpy, given, given)
        assert_same(host.tensor(z, "cpu"), np.full_like(X, 14))


def test_a_call_during_torchs_capture_is_refused(host, torch):
    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x += 1
        assert_refused(lambda: host.ops.axpy(x, x), "graph is being captured")
    graph.replay()
    assert host.ops.axpy(x, x).tolist() == [4] * 8


def test_torch_is_unharmed_by_a_crash(host, torch):
    x = torch.ones(8, device="cuda")
    z = host.ops.axpy(x, x)
    with pytest.raises(ophost.OpCrashed):
        host.ops.crash(z)
    assert host.ops.axpy(z + 1, z).tolist() == [5] * 8


def test_torchs_memory_is_shared_by_legacy_ipc(torch):
    with ophost.connect(plugins=DEVICE_OPS, cuda_ipc=True) as host:
        x = torch.from_numpy(X).cuda()
        host.ops.bump(x[100:])
    assert_same(x.cpu().numpy(), np.concatenate([X[:100], X[100:] + 1]))


def test_cupy_in_gives_cupy_out(host, cupy, call):
    x, out = cupy.asarray(X), cupy.zeros(X.T.shape, "float32").T
    z = call(host.ops.axpy, x[::-1], x, device=x.device)
    assert type(z) is cupy.ndarray
    assert call(host.ops.axpy, z, x, out=out) is out
    assert_same(out.get(), X[::-1] + 2 * X)
    assert_same(cupy.from_dlpack(host.tensor(x, "cuda")).get(), X)
    assert host.ops.axpy.infer(x, x)[0].device == "cuda:0"


def fill_late(cupy, x):
    x.fill(0)  # so that nothing is compiled after the spin has begun
    cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(CYCLES),))
    x.fill(7)


def test_a_call_follows_cupys_stream(host, cupy, call):
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(X)
        fill_late(cupy, x)
        assert_same(call(host.ops.axpy, x, x).get(), np.full_like(X, 14))


def test_a_call_follows_both_frameworks_streams(host, torch, cupy):
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        x, y = torch.ones(X.shape, device="cuda"), cupy.asarray(X)
        fill_late(cupy, y)
        assert_same(host.ops.axpy(x, y).cpu().numpy(), np.full_like(X, 8))


def test_a_call_during_cupys_capture_is_refused(host, cupy):
    x = cupy.asarray(X)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            assert_refused(lambda: host.ops.axpy(x, x), "graph is being captured")
        finally:
            stream.end_capture()
