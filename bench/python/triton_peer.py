"""NVIDIA Triton beside us, on an add of 16 floats and on one of 16 MiB, by each of its routes."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import in_process
import ophost
from measure import Contender, print_target, print_times, ratio, sample
from small_calls import add_plugin

HERE = Path(__file__).parent
TRITON = HERE.parent / "triton"
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]

# With no batch dimension there is no batcher, and so no delay.
CONFIG = """
backend: "{backend}"
max_batch_size: 0
input [{{name: "a" data_type: TYPE_FP32 dims: -1}}, {{name: "b" data_type: TYPE_FP32 dims: -1}}]
output [{{name: "c" data_type: TYPE_FP32 dims: -1}}]
instance_group [{{kind: KIND_CPU count: 1}}]
"""

OURS = "ophost"
MODELS = {"python": "Python backend", "native": "C backend"}
TRANSPORTS = ["HTTP", "gRPC", "gRPC stream"]
INLINE, SHARED, COPIED = "in the message", "shared memory", "copied into shared memory"
SMALL, LARGE = 16, 4 << 20


class CannotRun(Exception):
    pass


def write_models(folder):
    for name in MODELS:
        (folder / name / "1").mkdir(parents=True)
        (folder / name / "config.pbtxt").write_text(CONFIG.format(backend=name))
    shutil.copy(TRITON / "model.py", folder / "python" / "1")
    in_process.build(folder / "native" / "libtriton_native.so", TRITON / "backend.c")


@contextlib.contextmanager
def triton(folder):
    """Yields a function that has Triton's client time one batch, in its own process."""
    venv = Path(os.environ.get("OPHOST_TRITON_VENV", "build/triton-venv"))
    if not (venv / "installed").exists():
        raise CannotRun(f"`make bench` has not installed nvidia-pytriton in {venv}")
    write_models(folder / "models")
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(
            [*UNSHARE, venv / "bin" / "python", TRITON / "client.py", folder],
            env={**os.environ, "PYTHONPATH": os.fspath(HERE), "no_proxy": "127.0.0.1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as client,
    ):

        def reply(failure):
            if line := client.stdout.readline():
                return json.loads(line)
            raise failure("\n".join((folder / "log").read_text().splitlines()[-20:]))

        def time_batch(*route):
            print(json.dumps(route), file=client.stdin, flush=True)
            return reply(RuntimeError)

        print(f"\n{reply(CannotRun)}")
        yield time_batch


def compare(settings, time_batch, title, ours, count, modes, at_least):
    """Each backend is judged by whichever of its routes is the fastest in this run."""
    routes = {
        model: {
            f"{label}, {transport}, {mode}": functools.partial(
                time_batch, count, model, transport, mode
            )
            for transport in TRANSPORTS
            for mode in modes
        }
        for model, label in MODELS.items()
    }
    t = sample({OURS: ours.back_to_back, **routes["python"], **routes["native"]}, settings.rounds)
    print_times(title, t)
    for model, label in MODELS.items():
        best = min((t[name] for name in routes[model]), key=np.median)
        what = f"Triton's {label}, at its fastest / ophost"
        print_target(what, ratio(best, t[OURS]), "x", at_least=at_least)


def run(settings):
    folder = settings.folder / "triton"
    folder.mkdir()
    library = add_plugin(folder / "add")

    def ours(a, b):
        return Contender("op(a, b)", {"op": host.ops.add, "a": a, "b": b}).check(a + b)

    try:
        with triton(folder) as time_batch, ophost.connect(plugins=[library.parent]) as host:
            against = functools.partial(compare, settings, time_batch)
            small, large = (np.random.default_rng(0).random((2, n), "f4") for n in (SMALL, LARGE))
            shared = [host.tensor(x, "cpu") for x in large]
            against("Add of 16 floats", ours(*small), SMALL, [INLINE, SHARED], 100)
            against("Add of 16 MiB tensors in shared memory", ours(*shared), LARGE, [SHARED], 5)
            against("The same, from ordinary arrays", ours(*large), LARGE, [COPIED], 5)
    except CannotRun as cause:
        print(f"\nNVIDIA Triton cannot run here, so its targets are not measured:\n{cause}")
