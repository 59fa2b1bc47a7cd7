"""Plainly written kernels beside Numba's best, our hand-tuned ops and PoCL, on the same cores.

Numba works on the very arrays that the ops do. `sample` rests before each batch until this
process's threads have stopped spinning, and a worker's threads are asleep well within that rest.
"""

import functools
import time

import numpy as np

import numba_kernels
import ophost
import plain_kernels
from cold import cold_host
from kernel_cases import cases
from measure import Contender, microseconds, print_target, ratio, sample

COLD_ROUNDS = 3
NUMBA_MODES = {"parallel": True, "serial": False}


def print_row(*cells):
    print(f"  {cells[0]:<34}" + "".join(f"{cell:>16}" for cell in cells[1:]), flush=True)


def tensors(host, case, device="cpu"):
    inputs = [host.tensor(x, device) for x in case.inputs]
    return inputs, [host.empty(y.shape, y.dtype, device=device) for y in case.expected]


def checked(case, expression, function, inputs, outputs):
    """A measure whose result has been checked, in outputs that were spoilt first."""
    names = {"f": function, "inputs": inputs, "arguments": [*inputs, *outputs]}
    names["out"] = tuple(outputs) if len(outputs) > 1 else outputs[0]
    on_host = isinstance(outputs[0], np.ndarray)
    for y in outputs if on_host else ():
        y[...] = -1
    eval(expression, names)
    case.check([y if on_host else y.numpy() for y in outputs])
    return Contender(expression, names).back_to_back


def time_case(settings, host, case):
    """Seconds in each round, for each side."""
    inputs, outputs = tensors(host, case)
    call = "f(*inputs, out=out)"
    measures = {"kernel": checked(case, call, host.op(case.name), inputs, outputs)}
    for mode, parallel in NUMBA_MODES.items():
        function = numba_kernels.compiled(case.name, inputs + outputs, parallel=parallel)
        measures[mode] = checked(case, "f(*arguments)", function, inputs, outputs)
    if case.bundled:
        measures["bundled"] = checked(case, call, host.op(case.bundled), inputs, outputs)
    return sample(measures, settings.rounds)


def steady_state(settings, host, all_cases):
    print_row("", "kernel", "Numba parallel", "Numba serial", "hand-tuned", "best Numba /")
    speedups, against_tuned = {}, {}
    for case in all_cases:
        t = time_case(settings, host, case)
        best = min((t[mode] for mode in NUMBA_MODES), key=np.median)
        speedups[case.name] = ratio(best, t["kernel"])
        if case.bundled:
            against_tuned[case.bundled] = ratio(t["kernel"], t["bundled"])
        times = [microseconds(t[s]) if s in t else "" for s in ("kernel", *NUMBA_MODES, "bundled")]
        print_row(case.label, *times, f"{speedups[case.name]:.2f}x")
    for name, speedup in speedups.items():
        print_target(f"{name}: best Numba / kernel", speedup, "x", at_least=0.9)
    mean = np.exp(np.log([*speedups.values()]).mean())
    print_target("best Numba / kernel, geometric mean", mean, "x", at_least=2)
    for name, slowdown in against_tuned.items():
        print_target(f"{name}: kernel / hand-tuned", slowdown, "x", at_most=1.5)


def on_opencl(settings, host, all_cases):
    device = next((d for d in host.devices() if d["device"].startswith("opencl")), None)
    if device is None:
        print("\nThere is no OpenCL device to time the kernels on")
        return
    print(f"\nThe same kernels on OpenCL, with tensors on the device: {device['model']}")
    for case in all_cases:
        op, on_device = host.op(case.name), tensors(host, case, device["device"])
        measure = checked(case, "f(*inputs, out=out)", op, *on_device)
        print_row(case.label, microseconds(sample({"op": measure}, settings.rounds)["op"]))


def cold_kernel(settings, case):
    with cold_host(settings) as host:
        inputs, outputs = tensors(host, case)
        out = tuple(outputs) if len(outputs) > 1 else outputs[0]
        start = time.perf_counter()
        host.compile(getattr(plain_kernels, case.name))(*inputs, out=out)
        seconds = time.perf_counter() - start
        case.check(outputs)
    return seconds


def cold_numba(case, parallel):
    outputs = [np.empty_like(y) for y in case.expected]
    arguments = case.inputs + outputs
    start = time.perf_counter()
    numba_kernels.compiled(case.name, arguments, parallel=parallel)(*arguments)
    seconds = time.perf_counter() - start
    case.check(outputs)
    return seconds


def first_results(settings, all_cases):
    rounds = min(settings.rounds, COLD_ROUNDS)
    print(f"\nFrom source to first result, with no cache; medians of {rounds} rounds")
    print_row("", "kernel", "Numba parallel", "Numba serial", "/ parallel")
    shares = []
    for case in all_cases:
        measures = {"kernel": functools.partial(cold_kernel, settings, case)}
        for mode, parallel in NUMBA_MODES.items():
            measures[mode] = functools.partial(cold_numba, case, parallel)
        t = sample(measures, rounds)
        shares.append(ratio(t["kernel"], t["parallel"]))
        times = [f"{np.median(seconds) * 1e3:,.0f} ms" for seconds in t.values()]
        print_row(case.label, *times, f"{shares[-1]:.2f}x")
    print_target("kernel / Numba parallel, worst case", max(shares), "x", at_most=0.333)


def run(settings):
    all_cases = cases()
    print("\nKernels, with inputs and outputs from host.empty")
    print(f"  {numba_kernels.start()}")
    with ophost.connect(plugins=plain_kernels.__file__) as host:
        steady_state(settings, host, all_cases)
        on_opencl(settings, host, all_cases)
    first_results(settings, all_cases)
