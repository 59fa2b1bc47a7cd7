"""abi: tvm-ffi, on a library that is built with the apache-tvm-ffi package."""

import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tvm_ffi
import tvm_ffi.libinfo

import ophost
from support import assert_same, floats

SOURCES = Path(__file__).parent / "tvm_ffi_ops"
RUNTIME = Path(tvm_ffi.libinfo.find_libtvm_ffi()).parent
INCLUDES = tvm_ffi.libinfo.include_paths()


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tvm_ffi")
    shutil.copy(SOURCES / "ophost.yaml", folder)
    flags = ["-std=c++17", "-shared", "-fPIC", *(f"-I{path}" for path in INCLUDES)]
    link = [f"-L{RUNTIME}", f"-Wl,-rpath,{RUNTIME}", "-ltvm_ffi"]
    subprocess.run(["c++", *flags, SOURCES / "ops.cc", *link, "-o", folder / "ops.so"], check=True)
    return folder


@pytest.fixture(scope="module")
def served(plugin):
    with ophost.connect(plugins=plugin) as host:
        yield host


def workers(host):
    return [worker["pid"] for worker in host.status()["workers"]]


def test_results_are_those_of_tvm_ffi_itself(plugin, served):
    module = tvm_ffi.load_module(str(plugin / "ops.so"))
    x, expected = floats(3, 5), np.empty((3, 5), np.float32)
    for bias in (None, x + 1):
        module.axpy(x, bias, expected, 3.0)
        assert_same(served.ops.axpy(x, bias, alpha=3), expected)
    assert_same(served.ops.axpy(x.T), x.T * 2)


@pytest.mark.parametrize(
    ("dtype", "described"), [(np.int16, "0:16"), (bool, "6:8"), (ml_dtypes.bfloat16, "4:16")]
)
def test_tensors_and_each_kind_of_attribute_arrive(served, dtype, described):
    text = served.ops.show(np.zeros((2, 3), dtype)).tobytes().rstrip(b"\0").decode()
    assert text == f"{described} 2 1 1 -5000000000 0.5 longer than a small string"


def test_args_gives_another_order(served):
    assert_same(served.ops.fill(size=3), np.full(3, 1.5))


def test_a_returned_object_is_released(served):
    def resident_kib():
        [pid] = workers(served)
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    served.ops.fill(size=1)
    before = resident_kib()
    for _ in range(200):  # of 1 MiB each
        served.ops.fill(size=1)
    assert resident_kib() - before < 50 * 1024


def test_an_error_comes_with_its_kind_and_text_and_the_worker_lives_on(served):
    x = floats(4)
    served.ops.axpy(x)
    before = workers(served)
    with pytest.raises(ophost.OpFailed, match="ValueError: alpha must not be 0"):
        served.ops.axpy(x, alpha=0)
    with pytest.raises(ophost.OpFailed, match=r"TypeError: Mismatched number of arguments"):
        served.ops.too_few(x)
    with pytest.raises(ophost.OpFailed, match=r"TypeError: Mismatched type on argument #1"):
        served.ops.mistyped()
    assert_same(served.ops.axpy(x), x * 2)
    assert workers(served) == before


def test_the_manifest_in_the_docs_works(plugin, host):
    page = (SOURCES.parents[2] / "docs/other-systems.md").read_text()
    manifest = re.search(r"^library: ops.so\n.*?(?=^```)", page, re.M | re.S)[0]
    ops = host.define(manifest.replace("ops.so", str(plugin / "ops.so")))
    assert_same(ops.axpy(floats(3), floats(3)), floats(3) * 3)


def test_a_missing_function_is_named_with_its_prefix(plugin, host):
    manifest = {"library": plugin / "ops.so", "ops": {"absent": {"abi": "tvm-ffi"}}}
    with pytest.raises(ophost.BuildError, match="__tvm_ffi_absent"):
        host.define(manifest)


def test_the_builder_can_compile_such_a_source_itself(host):
    code = """
        #include <tvm/ffi/c_api.h>
        int __tvm_ffi_refuse(void *handle, const TVMFFIAny *args, int32_t count, TVMFFIAny *result)
        {
            TVMFFIErrorSetRaisedFromCStr("KeyError", args[0].v_c_str);
            return -1;
        }
    """
    ops = host.define(
        {
            "code": code,
            "flags": [f"-I{path}" for path in INCLUDES],
            "link_dirs": [RUNTIME],
            "link": ["tvm_ffi"],
            "ops": {"refuse": {"abi": "tvm-ffi", "attrs": {"why": "str"}}},
        }
    )
    with pytest.raises(ophost.OpFailed, match="KeyError: 100%s"):
        ops.refuse(why="100%s")
