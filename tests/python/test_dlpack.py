"""PyTorch's tensors and other DLPack producers: the same kind comes out as went in."""

import gc
import sys
import types

import numpy as np
import pytest
import torch

import ophost
from support import assert_same, floats


def assert_same_tensor(actual, expected):
    assert type(actual) is torch.Tensor
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (40, 50)], ids=str)
@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64], ids=str
)
def test_torch_in_gives_torch_out(host, shape, dtype):
    x = torch.from_numpy(floats(*shape)).to(dtype)
    assert_same_tensor(host.ops.copy(x), x)
    assert_same_tensor(host.ops.copy.submit(x).result(), x)
    assert host.ops.copy.infer(x) == [(str(dtype).removeprefix("torch."), shape)]


def test_torch_views_are_read_and_written(host):
    x = torch.arange(600.0).reshape(20, 30)
    for view in (x.T, x[3:, ::2], x[5].expand(4, 30)):
        block = torch.zeros(view.shape[1], view.shape[0] * 2)
        out = block.T[::2]
        assert host.ops.copy(view, out=out) is out
        assert_same_tensor(out, view)
        assert not block.T[1::2].any()


def test_the_first_input_decides_the_kind(host):
    assert [type(y) for y in host.ops.swap(torch.ones(2), floats(3))] == [torch.Tensor] * 2
    assert [type(y) for y in host.ops.swap(floats(3), torch.ones(2))] == [np.ndarray] * 2


def test_a_tensors_device_may_be_passed_on(host):
    x = torch.ones(3)
    assert_same_tensor(host.ops.copy(x, device=x.device), x)
    assert host.empty(3, device=x.device).shape == (3,)
    with pytest.raises(ophost.InvalidArgument, match="meta"):
        host.ops.copy(x, device=torch.device("meta"))


def test_torch_takes_the_exchange_api(host, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__dlpack__", None)
    assert_same_tensor(host.ops.copy(torch.ones(3)), torch.ones(3))


def test_torch_works_without_the_exchange_api(host, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    x = torch.arange(500.0).to(torch.bfloat16)
    assert_same_tensor(host.ops.copy(x), x)


def test_lazily_conjugated_and_negated_views_give_their_values(host):
    z = torch.tensor([1 + 2j, 3 - 4j])
    assert_same_tensor(host.ops.copy(z.conj()), torch.tensor([1 - 2j, 3 + 4j]))
    assert_same_tensor(host.ops.copy(z.conj().imag), torch.tensor([-2.0, 4.0]))
    with pytest.raises(ophost.InvalidArgument, match="conjugated"):
        host.ops.copy(z, out=z.clone().conj())


def test_a_gradient_is_never_dropped_silently(host):
    weight = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(ophost.InvalidArgument, match='input "x" requires a gradient'):
        host.ops.copy(weight)
    with torch.no_grad():
        assert_same_tensor(host.ops.copy(weight), torch.ones(3))


def test_autograd_learns_that_out_was_written(host, call):
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    call(host.ops.copy, floats(3), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        raise NotImplementedError


def freed(offset):
    view = torch.ones(100_000)[offset:]
    view.untyped_storage().resize_(0)
    return view


UNREADABLE = {
    "freed": lambda: freed(0),
    "freed under a view": lambda: freed(500),
    "meta": lambda: torch.ones(3, device="meta"),
    "sparse": lambda: torch.ones(3).to_sparse(),
    "unknown dtype": lambda: torch.zeros(3, dtype=torch.uint8).view(torch.bits8),
    "wrapper": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (3,), (1,), 5),
    "no memory": lambda: torch._efficientzerotensor(3),
}


@pytest.mark.parametrize("make", UNREADABLE.values(), ids=UNREADABLE)
def test_a_tensor_without_plain_memory_is_refused(host, make):
    with pytest.raises(ophost.InvalidArgument, match='input "x"'):
        host.ops.copy(make())


def test_a_tensor_inside_vmap_is_refused(host):
    with pytest.raises(ophost.InvalidArgument, match='input "x" has no plain memory'):
        torch.vmap(lambda row: host.ops.copy(row))(torch.ones(2, 3))


def test_a_large_torch_result_is_shared_memory_and_outlives_the_host(host, gate):
    flags = host.ops.copy(torch.zeros(1000, dtype=torch.int32))
    gate.flags = flags[:2]
    future = host.ops.hold.submit(gate.flags, floats(1))
    pid = gate.wait_for_op()
    gate.open()
    future.result()
    host.close()
    gc.collect()
    assert flags[:3].tolist() == [pid, 1, 0]


@pytest.mark.parametrize("memory", ["torch", "numpy", "shared"])
def test_a_submitted_call_fills_a_torch_out(host, memory):
    with torch.inference_mode():
        array = host.empty((50, 40)) if memory == "shared" else np.empty((50, 40), "f4")
        out = torch.empty(40, 50).T if memory == "torch" else torch.from_numpy(array)
        future = host.ops.copy.submit(floats(50, 40), out=out)
    assert future.result() is out
    assert_same(out.numpy(), floats(50, 40))


def test_an_out_that_moves_during_a_submitted_call_harms_nothing(host, gate):
    x = floats(10_000_000)  # large enough that freeing it unmaps it
    resized, replaced = torch.empty(x.shape), torch.from_numpy(np.empty_like(x))
    futures = [host.ops.hold.submit(gate.flags, x, out=out) for out in (resized, replaced)]
    resized.resize_(20_000_000)
    replaced.set_()
    gate.open()
    with pytest.raises(ophost.InvalidArgument, match="changed"):
        futures[0].result()
    assert futures[1].result() is replaced


class Foreign:
    """An array of a library that has nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Old(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Standard(Foreign):
    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=lambda x: Standard(np.from_dlpack(x)))


@pytest.mark.parametrize("kind", [Foreign, Old])
def test_a_library_with_no_from_dlpack_gets_numpy_back(host, kind):
    x = floats(4, 6)[::-1, ::2]
    before = sys.getrefcount(x)
    assert_same(host.ops.copy(kind(x)), x)
    assert sys.getrefcount(x) == before


@pytest.mark.parametrize("size", [4, 4000])
def test_an_array_api_library_gets_its_own_kind_back(host, size):
    result = host.ops.copy(Standard(floats(size)))
    assert type(result) is Standard
    assert_same(result.array, floats(size))


def test_a_dlpack_out_must_say_that_it_is_writable(host):
    out = np.zeros(3, "f4")
    with pytest.raises(ophost.InvalidArgument, match="read-only"):
        host.ops.copy(floats(3), out=Old(out))
    with pytest.raises(ophost.InvalidArgument, match="read-only"):
        host.ops.copy(floats(3), out=Foreign(np.broadcast_to(out, 3)))
    assert not out.any()
    host.ops.copy(floats(3), out=Foreign(out))
    assert_same(out, floats(3))


def test_a_broken_producer_is_refused(host):
    returns_junk = types.SimpleNamespace(__dlpack__=lambda **options: 42)
    for producer in (Foreign(returns_junk), Foreign(None)):
        with pytest.raises(ophost.InvalidArgument, match=r'input "x".*DLPack'):
            host.ops.copy(producer)


class Squares(torch.utils.data.Dataset):
    def __init__(self, op):
        self.op = op

    def __len__(self):
        return 12

    def __getitem__(self, index):
        row = torch.full((100,), float(index))
        return self.op(row, row)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_call_ops(host, method):
    squares = Squares(host.ops.scale)
    held = squares[3]
    loader = torch.utils.data.DataLoader(
        squares, batch_size=None, num_workers=2, multiprocessing_context=method
    )
    assert [row.unique().item() for row in loader] == [i * i for i in range(12)]
    assert_same_tensor(held, squares[3])
