"""The examples of docs/onnxruntime.md: those in Python, and the program that has none of it."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import ophost
import ophost.onnxruntime
from onnx_support import model, node
from support import PATIENCE_S, save_plugin

ROOT = Path(__file__).parents[2]

HALVE = {
    "code": """#include <ophost/op.h>
        int halve(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
        {
            if (*(const float *)x->data == 0)
                __builtin_trap();
            for (int64_t i = 0; i < oph_size(x); i++)
                ((float *)y->data)[i] = ((const float *)x->data)[i] / 2;
            return 0;
        }""",
    "ops": {"halve": {"inputs": {"x": "float32[N]"}, "outputs": {"y": "float32[N]"}}},
}


def test_the_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = re.findall(
        r"^```python\n(.*?)^```", Path("docs/onnxruntime.md").read_text(), re.M | re.S
    )
    names = {}
    exec("\n".join(examples), names)
    assert names["host"].closed


def compile_example(folder):
    """Against the headers that the bridge was built with, and the library in the Python package."""
    prefix = Path(os.environ.get("OPHOST_ONNXRUNTIME") or ROOT / "build/onnxruntime")
    [header] = prefix.glob("include/**/onnxruntime_c_api.h")
    [library] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (folder / "libonnxruntime.so.1").symlink_to(library)
    program = folder / "onnx_model"
    flags = ["-I", header.parent, library, "-Xlinker", "-rpath", "-Xlinker", folder]
    subprocess.run(["cc", ROOT / "examples/onnx_model.c", *flags, "-o", program], check=True)
    return program


def test_a_program_in_c_runs_a_model_and_survives_a_crash(tmp_path):
    program, bridge = compile_example(tmp_path), ophost.onnxruntime.library_path()
    needed = subprocess.run(["ldd", program, bridge], capture_output=True, text=True, check=True)
    assert "libonnxruntime" in needed.stdout and "libpython" not in needed.stdout
    nodes = [helper.make_node("Neg", ["x"], ["minus"]), node("halve", "minus")]
    onnx.save(model(nodes, {"x": ("float32", ["n"])}), tmp_path / "model.onnx")
    long = np.arange(1, 1001)
    with ophost.connect(plugins=save_plugin(tmp_path / "halve", HALVE)) as host:
        done = subprocess.run(
            [program, bridge, tmp_path / "model.onnx"],
            input=f"1 -4\n0\n{' '.join(map(str, long))}\n",
            env={"OPHOST_ADDRESS": host.address},
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
    assert (done.returncode, done.stderr) == (0, "")
    first, crash, *_backtrace, last = done.stdout.splitlines()
    assert first == "-0.5 2"
    assert crash.startswith("error: ") and 'op_crashed: op "halve"' in crash
    assert [float(word) for word in last.split()] == (long / -2).tolist()
