"""An add that returns a new array, from 64 B to 16 MiB, beside the peers; and a plot of that."""

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure

import in_process
import ophost
import servers
from measure import Contender, print_times, sample
from small_calls import CTYPES, CUSTOM_OP, GRPC, NUMPY, add_plugin

SIZES = {"64 B": 6, "1 KiB": 10, "16 KiB": 14, "256 KiB": 18, "2 MiB": 21, "16 MiB": 24}
SHARED, COPIED = "ophost, inputs in shared memory", "ophost, ordinary arrays"


def time_size(settings, host, library, power):
    a, b = np.random.default_rng(0).random((2, 2**power // 4), np.float32)
    tensors = torch.tensor(a), torch.tensor(b)
    shared = {"a": host.tensor(a, "cpu"), "b": host.tensor(b, "cpu")}
    with servers.through_grpc(settings.folder, a, b) as grpc, torch.inference_mode():
        contenders = {
            SHARED: Contender("op(a, b)", {"op": host.ops.add, **shared}),
            COPIED: Contender("op(a, b)", {"op": host.ops.add, "a": a, "b": b}),
            NUMPY: Contender("op(a, b)", {"op": np.add, "a": a, "b": b}),
            CTYPES: in_process.through_ctypes(library, a, b),
            CUSTOM_OP: in_process.through_torch(library, *tensors, f"size_{power}")[0],
            GRPC: grpc,
        }
        measures = {name: one.check(a + b).back_to_back for name, one in contenders.items()}
        return sample(measures, max(3, settings.rounds // 2))


def draw(times, path):
    figure = Figure(figsize=(8, 4.5), layout="tight")
    axes, sizes = figure.subplots(), [2**power for power in SIZES.values()]
    for name in times[0]:
        medians = [np.median(at_size[name]) * 1e6 for at_size in times]
        axes.loglog(sizes, medians, "o-" if name in (SHARED, COPIED) else ".--", label=name)
    axes.set_xticks(sizes, SIZES)
    axes.set_xticks([], minor=True)
    axes.set(xlabel="Each of the three tensors", ylabel="µs for a call, back to back")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", ncols=2, fontsize="small")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ophost"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def run(settings):
    library, times = add_plugin(settings.folder / "sizes"), []
    with ophost.connect(plugins=[library.parent]) as host:
        for label, power in SIZES.items():
            times.append(time_size(settings, host, library, power))
            print_times(f"Add of {label}, back to back", times[-1])
    if settings.plot:
        draw(times, settings.plot)
