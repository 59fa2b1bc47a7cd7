"""The bundled ops beside PyTorch and ONNX Runtime, on the same cores, at small and large sizes.

Each peer is timed on one thread and on all, PyTorch also through torch.compile at a large size,
and ONNX Runtime with and without bound buffers. Its best set-up is the one that counts.
"""

import ctypes

import numpy as np
import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa

import ophost
from bundled_cases import image_and_ranking_cases, normalizing_cases
from bundled_peers import onnxruntime_contenders, reference, torch_contenders
from measure import Contender, microseconds, print_target, ratio, sample

SIZES = {"small": ((8, 384), (1, 16, 384)), "large": ((1024, 1024), (32, 128, 384))}


def ophost_contender(host, case, inputs):
    op = host.op(case.op, **case.attrs)
    return Contender(f"op({', '.join(inputs)})", {"op": op, **inputs}), case.tolerance


def shared_copy(host, x):
    shared = host.empty(x.shape, x.dtype)
    shared[...] = x
    return shared


def time_case(settings, host, case):
    """Seconds in each round, for the best set-up of each side that has the op."""
    results = reference(case)
    expected = results[0] if len(results) == 1 else np.asarray(results)
    shared = {name: shared_copy(host, x) for name, x in case.inputs.items()}
    sides = {
        "shared": [ophost_contender(host, case, shared)],
        "ordinary": [ophost_contender(host, case, case.inputs)],
        "torch": torch_contenders(case),
        "onnxruntime": onnxruntime_contenders(case, results),
    }
    measures = {
        (side, index): contender.check(expected, tolerance).back_to_back
        for side, contenders in sides.items()
        for index, (contender, tolerance) in enumerate(contenders)
    }
    samples = sample(measures, settings.rounds)
    return {
        side: min((t for key, t in samples.items() if key[0] == side), key=np.median, default=None)
        for side in sides
    }


def print_row(*cells):
    print(f"  {cells[0]:<44}" + "".join(f"{cell:>15}" for cell in cells[1:]), flush=True)


def verdicts(speedups):
    return [f"{s:.2f}x {'won' if s > 1 else 'LOST'}" for s in speedups]


def report_case(settings, host, case):
    """Prints its row, and returns the speed-ups with inputs from host.empty and copied in."""
    t = time_case(settings, host, case)
    peer = min((t[side] for side in ("torch", "onnxruntime") if t[side] is not None), key=np.median)
    speedups = [ratio(peer, t["shared"]), ratio(peer, t["ordinary"])]
    times = ["has none" if seconds is None else microseconds(seconds) for seconds in t.values()]
    print_row(case.label, *times, *verdicts(speedups))
    return speedups


def keep_freed_memory():
    """As a tuned allocator would, so that no peer pays page faults for each result."""
    trim_threshold, mmap_threshold = -1, -3  # malloc.h
    mallopt = ctypes.CDLL(None).mallopt
    if not (mallopt(trim_threshold, 1 << 30) and mallopt(mmap_threshold, 32 << 20)):
        raise OSError("mallopt refused its settings")


def run(settings):
    keep_freed_memory()
    eager, compiled = torch.backends.cpu.get_cpu_capability(), pick_vec_isa() or "scalar code"
    print("\nBundled ops, with inputs from host.empty or copied in")
    print(f"  PyTorch uses {eager}, and torch.compile {compiled}")
    print_row(
        "", "host.empty", "copied in", "PyTorch", "ONNX Runtime", "best peer /", "best peer /"
    )
    print_row("", "", "", "", "", "host.empty", "copied in")
    (settings.folder / "no_plugins").mkdir()
    with ophost.connect(plugins=[settings.folder / "no_plugins"]) as host, torch.inference_mode():
        shared = []
        for size, shapes in SIZES.items():
            speedups = [report_case(settings, host, case) for case in normalizing_cases(*shapes)]
            means = np.exp(np.log(speedups).mean(axis=0))
            print_row(f"{size}, geometric mean", "", "", "", "", *verdicts(means))
            shared += [speedup for speedup, _ in speedups]
        print_target("best peer / host.empty, worst case", min(shared), "x", at_least=0.9)
        mean = np.exp(np.log(shared).mean())
        print_target("best peer / host.empty, geometric mean of both sizes", mean, "x", at_least=2)
        worst = {}
        for case in image_and_ranking_cases():
            speedup, _ = report_case(settings, host, case)
            worst[case.op] = min(speedup, worst.get(case.op, speedup))
        for op, speedup in worst.items():
            print_target(f"{op}: best peer / host.empty, worst case", speedup, "x", at_least=1)
