"""An add of 16 floats that returns a new array, by every route; and the cost of the import."""

import math
import subprocess
import sys
import time

import numpy as np
import torch

import in_process
import ophost
import servers
from measure import REST_S, Contender, print_target, print_times, ratio, sample

MANIFEST = """
library: libadd.so
ops:
  add:
    inputs: {a: "float32[N]", b: "float32[N]"}
    outputs: {c: "float32[N]"}
    args: ptr a, ptr b, ptr c, int64 N
"""

IMPORT = (
    "import numpy, time; t = time.perf_counter(); import ophost; print(time.perf_counter() - t)"
)

OURS, OURS_TORCH = "ophost", "ophost, torch tensors"
NUMPY, CTYPES = "numpy.add", "ctypes with ndpointer, in process"
CUSTOM_OP = "torch.library.custom_op, in process"
GRPC, FLOOR = "gRPC on a Unix socket", "spin floor"
HINTED, SPINNING = "ophost, with wake() and its own cost", "ophost, with wake(inf)"
WORK_S = 0.0003


def printed_number(*command):
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def back_to_back(settings, contenders):
    measures = {name: contender.back_to_back for name, contender in contenders.items()}
    measures[FLOOR] = lambda: printed_number(settings.spin_floor) * 1e-9
    t = sample(measures, settings.rounds)
    print_times("Add of 16 floats, back to back", t)
    allowed = t[FLOOR] + 1.2 * t[NUMPY]
    print_target("ophost / (spin floor + 1.2 numpy.add)", ratio(t[OURS], allowed), "x", at_most=1)
    print_target("ctypes / ophost", ratio(t[CTYPES], t[OURS]), "x", at_least=5)
    for ours in (OURS, OURS_TORCH):
        print_target(f"custom_op / {ours}", ratio(t[CUSTOM_OP], t[ours]), "x", at_least=5)
    print_target("gRPC / ophost", ratio(t[GRPC], t[OURS]), "x", at_least=100)


def after_rest(settings, contenders):
    measures = {name: contender.after_rest for name, contender in contenders.items()}
    t = sample(measures, settings.rounds * 5, quiet=False)
    print_times("The same, after 10 ms of rest", t)
    print_target("ophost / ctypes", ratio(t[OURS], t[CTYPES]), "x", at_most=1.5)


def after_some_work(contender, hint=None):
    """Seconds for the hint and the call together, with a request's parsing between the two."""
    time.sleep(REST_S)
    start = time.perf_counter()
    if hint:
        hint()
    hinted = time.perf_counter()
    while time.perf_counter() < hinted + WORK_S:
        pass
    return hinted - start + contender.once()


def with_a_spare_core(op, contender):
    op.wake(math.inf)
    seconds = after_some_work(contender)
    op.wake(0)
    return seconds


def kept_awake(settings, op, ours, ctypes):
    measures = {
        OURS: lambda: after_some_work(ours),
        HINTED: lambda: after_some_work(ours, op.wake),
        SPINNING: lambda: with_a_spare_core(op, ours),
        CTYPES: lambda: after_some_work(ctypes),
    }
    t = sample(measures, settings.rounds * 5, quiet=False)
    print_times(f"The same, after 10 ms of rest and {WORK_S * 1e3:g} ms of other work", t)
    for name in (HINTED, SPINNING):
        print_target(f"{name} / ctypes", ratio(t[name], t[CTYPES]), "x", at_most=1)


def import_time(settings):
    seconds = [printed_number(sys.executable, "-c", IMPORT) for _ in range(settings.rounds)]
    print("\nImport")
    print_target("import ophost, after NumPy", np.median(seconds) * 1e3, " ms", at_most=20)


def add_plugin(folder):
    """Makes the folder a plugin, and gives its library, which the peers load too."""
    library = in_process.build(folder / "libadd.so")
    (folder / "ophost.yaml").write_text(MANIFEST)
    return library


def run(settings):
    library = add_plugin(settings.folder / "add")
    a, b = np.random.default_rng(0).random((2, 16), np.float32)
    ta, tb = torch.tensor(a), torch.tensor(b)
    custom_op, library_impl = in_process.through_torch(library, ta, tb)
    with (
        ophost.connect(plugins=[library.parent]) as host,
        servers.through_grpc(settings.folder, a, b) as grpc,
        servers.through_iceoryx2(settings.folder, a, b) as iceoryx2,
        torch.inference_mode(),
    ):
        contenders = {
            OURS: Contender("op(a, b)", {"op": host.ops.add, "a": a, "b": b}),
            OURS_TORCH: Contender("op(a, b)", {"op": host.ops.add, "a": ta, "b": tb}),
            NUMPY: Contender("op(a, b)", {"op": np.add, "a": a, "b": b}),
            "torch.add": Contender("op(a, b)", {"op": torch.add, "a": ta, "b": tb}),
            CTYPES: in_process.through_ctypes(library, a, b),
            CUSTOM_OP: custom_op,
            "torch.library.Library.impl, in process": library_impl,
            "TVM-FFI, torch tensors, in process": in_process.through_tvm_ffi(
                settings.folder, ta, tb
            ),
            GRPC: grpc,
        }
        for contender in contenders.values():
            contender.check(a + b)
        # Its server would spin all through a rest, so it has no figure there.
        back_to_back(settings, {**contenders, "iceoryx2, a bare echo in Python": iceoryx2})
        after_rest(settings, contenders)
        kept_awake(settings, host.ops.add, contenders[OURS], contenders[CTYPES])
    import_time(settings)
