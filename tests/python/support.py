"""What the Python tests share, other than fixtures."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import ophost

OPS = Path(__file__).parent / "testing_ops"
MODEL_OPS = OPS.parent / "model_ops"
DEVICE_OPS = OPS.parent / "device_ops"
HAS_GPU = bool(os.environ.get("OPHOST_TEST_GPU"))
STANDIN = None if HAS_GPU else os.environ.get("OPHOST_TEST_STANDIN")  # the driver's folder
PATIENCE_S = 30


def floats(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def assert_same(actual, expected):
    """The same shape, native dtype and bits."""
    assert type(actual) is np.ndarray
    assert actual.dtype == expected.dtype.newbyteorder("=")
    assert actual.shape == expected.shape
    assert actual.tobytes() == expected.astype(actual.dtype).tobytes()


def assert_refused(call, *words):
    try:
        call()
    except ophost.InvalidArgument as error:
        assert [word for word in words if word not in str(error)] == [], error
    else:
        raise AssertionError("the call was not refused")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.001)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def worker_pid(host):
    return int(host.ops.misbehave(how="well"))


class Gate:
    """Keeps the op `hold` running until the test opens it."""

    def __init__(self, host):
        self.flags = host.empty(2, "int32")
        self.flags[:] = 0

    def wait_for_op(self):
        """Returns the worker's pid."""
        wait_until(lambda: self.flags[0])
        return int(self.flags[0])

    def open(self):
        self.flags[1] = 1


def start_script(source, **options):
    """Runs source in a new interpreter and process group, where `host` serves the test ops."""
    prelude = (
        "import ophost, numpy as np\nfrom support import *\nhost = ophost.connect(plugins=OPS)\n"
    )
    path = os.pathsep.join(filter(None, [str(OPS.parent), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": path},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def run_script(source):
    """Returns what the script printed. It must end well, and write nothing to stderr."""
    with start_script(source, stderr=subprocess.PIPE) as script:
        try:
            output, errors = script.communicate(timeout=PATIENCE_S)
        finally:
            script.kill()
    assert (script.returncode, errors) == (0, "")
    return output


def constant_manifest(name, *values):
    """A manifest for an op with no inputs, and an int32 scalar output for each value."""
    outputs = [f"y{i}" for i in range(len(values))]
    parameters = "".join(f", oph_tensor *{y}" for y in outputs)
    body = "".join(f"*(int32_t *){y}->data = {v}; " for y, v in zip(outputs, values, strict=True))
    code = f"#include <ophost/op.h>\nint {name}(oph_context *c{parameters}) {{ {body}return 0; }}"
    return {"code": code, "ops": {name: {"outputs": dict.fromkeys(outputs, "int32[]")}}}


def save_plugin(folder, manifest):
    folder.mkdir(exist_ok=True)
    (folder / "new").write_text(json.dumps(manifest))
    (folder / "new").rename(folder / "ophost.yaml")
    return folder
