"""ophost.Tensor and `device=`, on OpenCL and on CUDA."""

import gc
import os
import pickle
import shutil
import weakref

import numpy as np
import pytest

import ophost
from support import DEVICE_OPS, HAS_GPU, STANDIN, assert_refused, assert_same, floats, run_script

X, Y = floats(20, 30), floats(20, 30)[::-1]
needs_cuda = pytest.mark.skipif(not (HAS_GPU or STANDIN), reason="there is no CUDA driver")


@pytest.fixture
def host(device_host):
    return device_host


@pytest.fixture(params=["opencl:0", pytest.param("cuda:0", marks=needs_cuda)])
def device(request):
    return request.param


def assert_holds(tensor, device, expected):
    assert type(tensor) is ophost.Tensor
    assert (tensor.device, tensor.shape) == (device, expected.shape)
    assert_same(tensor.numpy(), expected)


def test_devices_are_listed(host, device):
    rows = {row["device"]: row for row in host.devices()}
    assert next(iter(rows)) == "cpu"
    assert rows[device]["model"] and rows[device]["memory_bytes"] > 0


def test_an_op_says_where_it_runs(host):
    assert host.ops.axpy.devices == ("cpu", "cuda", "opencl")
    assert host.ops.bump.schema["devices"] == ["cuda", "opencl"]
    assert host.ops.only_cpu.devices == ("cpu",)
    assert "It runs on cuda, opencl." in host.ops.bump.__doc__


def test_host_arrays_are_staged(host, device, call):
    assert_same(call(host.ops.axpy, X, Y, a=2, device=device), 2 * X + Y)
    x = X.copy()
    assert call(host.ops.bump, x, device=device) is x  # it has no form for the CPU
    assert_same(x, X + 1)


def test_tensors_stay_on_the_device(host, device, call):
    x, y = host.tensor(X, device), host.tensor(Y, device.partition(":")[0])
    z = call(host.ops.axpy, x, y, a=2)
    assert call(host.ops.bump, z) is z
    assert_holds(z, device, 2 * X + Y + 1)
    out = host.empty(X.shape, np.float32, device=device)
    assert call(host.ops.axpy, z, x, out=out) is out
    assert_holds(out, device, 3 * X + Y + 1)
    assert repr(out) == f"<ophost.Tensor float32[20, 30] on {device}>"


def test_the_cpu_can_be_chosen_for_tensors_on_a_device(host, device, call):
    x = host.tensor(X, device)
    assert_holds(call(host.ops.axpy, x, x, device="cpu"), device, 2 * X)


ARRAYS = {
    "scalar": np.array(3.5),
    "empty": floats(0, 3),
    "view": X.T[::2, ::-3],
    "big-endian": X.astype(">i2"),
    "bool": X > 7,
    "complex": X * 1j,
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_any_array_goes_there_and_back(host, device, array):
    tensor = host.tensor(array, device)
    assert tensor.dtype == array.dtype.name
    assert_holds(tensor, device, array)
    assert_holds(host.tensor(tensor, device), device, array)
    assert_same(host.tensor(tensor, "cpu"), array)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "int4"])
def test_narrow_dtypes_go_there_and_back(host, device, dtype):
    array = (floats(3, 5) % 7).astype(getattr(pytest.importorskip("ml_dtypes"), dtype))
    assert_holds(host.tensor(array, device), device, array)


@needs_cuda
def test_tensors_move_between_cuda_and_opencl(host):
    there = host.tensor(host.tensor(X, "cuda"), "opencl")
    assert_holds(host.tensor(there, "cuda"), "cuda:0", X)


def test_copy_from_replaces_the_values(host, device_daemon, device):
    tensor = host.tensor(X, device)
    with ophost.connect(device_daemon) as other:
        tensor.copy_from(other.tensor(Y, device))
    assert_holds(tensor, device, Y)
    assert_refused(lambda: tensor.copy_from(X.T), "float32[30, 20], expected float32[20, 30]")
    assert_refused(lambda: tensor.copy_from([1.0]), "the source has type list")
    assert_refused(lambda: tensor.copy_from(None), "the source is None")


def test_lists_and_values_may_lie_on_a_device(host, device, call):
    xs, sizes = [host.tensor(floats(4), device)] * 2, np.array([2])
    for given in (sizes, host.tensor(sizes, device)):
        first, second = call(host.ops.blanks, xs, given)
        assert (second.device, second.dtype, second.shape) == (device, "bfloat16", (4,))
        [[spec, _]] = host.ops.blanks.infer(xs, given)
        assert (spec, spec.device) == (("bfloat16", (4,)), device)
    del second
    pytest.importorskip("ml_dtypes")
    assert first.numpy().tolist() == [0] * 4


def test_a_tensor_outlives_a_crash(host, device):
    x = host.tensor(X[0], device)
    with pytest.raises(ophost.OpCrashed):
        host.ops.crash(x)
    assert_holds(host.ops.axpy(x, x), device, 2 * X[0])


def test_a_tensor_outlives_a_reload(host, device, tmp_path):
    plugin = shutil.copytree(DEVICE_OPS, tmp_path / "edited")
    manifest = (plugin / "ophost.yaml").read_text().partition("\n  bump:")[0]
    manifest = manifest.replace("  axpy:\n", "  edited:\n").replace("  args:", "  @\n        args:")
    manifest = manifest.replace("@", "function: axpy")
    x = host.tensor(X, device)
    for factor in (2, 3):
        (plugin / "ophost.yaml").write_text(manifest.replace("float = 1", f"float = {factor}"))
        host.load(plugin)
        x = host.ops.edited(x, host.tensor(0 * X, device))
    host.unload("edited")
    assert_holds(x, device, 6 * X)


def test_a_tensor_outlives_its_host(host, device):
    x = host.tensor(X, device)
    z = host.ops.axpy(x, x)
    host.close()
    x.copy_from(Y)
    assert_holds(z, device, 2 * X)
    assert_holds(x, device, Y)
    with pytest.raises(ophost.Unavailable, match="closed"):
        host.empty(3, device=device)


def test_a_dropped_future_still_fills_its_tensor(host, device):
    x, out = host.tensor(X, device), host.empty(X.shape, device=device)
    host.ops.axpy.submit(x, x, out=out)
    assert_holds(host.ops.axpy.submit(out, x).result(), device, 3 * X)
    gone = weakref.ref(x)
    del x
    gc.collect()
    assert gone() is None


def test_a_tensor_reaches_the_host_only_when_asked(host, device):
    x = host.tensor(X, device)
    assert_same(np.from_dlpack(x, device="cpu"), X)
    with pytest.raises(TypeError, match=r"numpy\(\)"):
        np.asarray(x)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(TypeError):
        pickle.dumps(x)
    with pytest.raises(TypeError):
        ophost.Tensor()


def test_an_opencl_tensor_is_not_passed_off_as_a_buffer(host, device_daemon):
    x = host.tensor(X, "opencl")
    with pytest.raises(BufferError, match="cl_mem"):
        x.__dlpack__()
    with ophost.connect(device_daemon) as other:
        assert_refused(lambda: other.ops.axpy(x, x), "this connection did not make it")


def test_bad_calls_are_refused_and_the_cpu_goes_on(host, device, call):
    x, kind = host.tensor(X[0], device), device.partition(":")[0]
    assert_refused(lambda: call(host.ops.axpy, x, X[0]), '"y" is on cpu', device)
    assert_refused(lambda: call(host.ops.axpy, X[0], X[0], out=x), '"x" is on cpu', device)
    assert_refused(lambda: call(host.ops.only_cpu, x), "only_cpu", kind, "cpu")
    assert_refused(lambda: call(host.ops.only_cpu, X[0], device=device), "only_cpu", kind)
    assert not host.ops.only_cpu.supports(x)
    assert_refused(lambda: host.empty(3, "bytes", device=device), "only the CPU")
    assert_refused(lambda: host.empty(3, device="gpu"), '"gpu"', "cuda or opencl")
    assert_refused(lambda: host.empty(3, device=0), "device has type int")
    with pytest.raises(ophost.Unavailable, match=f"there is no device {kind}:63"):
        host.empty(3, device=f"{kind}:63")
    with pytest.raises(ophost.Unavailable, match=f"there is no device {kind}:63"):
        call(host.ops.axpy, X, Y, device=f"{kind}:63")
    with pytest.raises(ophost.LimitExceeded):
        host.empty(2**39, "uint8", device=device)
    assert_same(call(host.ops.axpy, X, Y), X + Y)
    assert_holds(call(host.ops.axpy, x, x), device, 2 * X[0])


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="there is a CUDA driver")
def test_without_a_driver_only_its_device_is_unavailable(monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", os.fspath(tmp_path))
    output = run_script("""
        host = ophost.connect(plugins=DEVICE_OPS)
        x = floats(3)
        for device in ("cuda", "opencl"):
            for use in (host.tensor, lambda x, device: host.ops.axpy(x, x, device=device)):
                try:
                    use(x, device)
                except ophost.Unavailable as error:
                    print(device in str(error).lower(), end=" ")
        print([row["device"] for row in host.devices()], host.ops.axpy(x, x))
    """)
    assert output == "True True True True ['cpu'] [0. 2. 4.]\n"


@needs_cuda
def test_no_driver_is_loaded_until_a_tensor_needs_it(monkeypatch):
    if STANDIN:
        monkeypatch.setenv("LD_LIBRARY_PATH", STANDIN, prepend=os.pathsep)
    output = run_script("""
        def loaded():
            maps = Path("/proc/self/maps").read_text()
            return [name for name in ("libcuda.", "libOpenCL.") if name in maps]

        host = ophost.connect(plugins=DEVICE_OPS)
        host.devices()
        host.ops.axpy(floats(3), floats(3), device="cuda")
        print(loaded())
        host.empty(3, device="cuda")
        print(loaded())
    """)
    assert output == "[]\n['libcuda.']\n"


def test_a_forked_child_cannot_use_the_parents_tensors(monkeypatch, device):
    if STANDIN:
        monkeypatch.setenv("LD_LIBRARY_PATH", STANDIN, prepend=os.pathsep)
    output = run_script(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # a driver has threads
        host = ophost.connect(plugins=DEVICE_OPS)
        x = host.tensor(floats(3), "{device}")
        if not os.fork():
            try:
                host.ops.bump(x)
            except ophost.Error as error:
                print(error.code, end=" ")
            del x
            print(host.ops.axpy(floats(3), floats(3)), flush=True)
            os._exit(0)
        print(os.wait()[1], host.ops.bump(x).numpy())
    """)
    code = "unavailable" if device == "cuda:0" else "invalid_argument"
    assert output == f"{code} [0. 2. 4.]\n0 [1. 2. 3.]\n"
