"""Fused graphs beside eager PyTorch, torch.compile and jax.jit, on the same cores.

Each side makes its own results. PyTorch runs on one thread and on all, and the faster counts.
"""

import ctypes
import os
import time

import jax
import numpy as np
import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.utils import fresh_cache

import ophost
from cold import cold_host
from graph_cases import CASES, EAGER, JAX, OPHOST, TORCH
from measure import Contender, microseconds, print_target, ratio, sample
from ophost import graph

PEERS = ["eager PyTorch", "torch.compile", "jax.jit"]
THREAD_COUNTS = sorted({1, len(os.sched_getaffinity(0))})
INDUCTOR = {"cpp.use_decompose_tanh": True}  # which nearly halves its LSTM cell
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def print_row(*cells):
    print(f"  {cells[0]:<36}" + "".join(f"{cell:>16}" for cell in cells[1:]), flush=True)


def listed(results):
    return results if isinstance(results, (tuple, list)) else [results]


def check(results, expected):
    for actual, values in zip(listed(results), listed(expected), strict=True):
        np.testing.assert_allclose(np.asarray(actual), values.numpy(), 1e-4, 1e-5)


def first_call(function, inputs, expected):
    start = time.perf_counter()
    results = function(*inputs)
    seconds = time.perf_counter() - start
    check(results, expected)
    return seconds


def cold_graph(settings, case, arrays, expected):
    with cold_host(settings) as host:
        return first_call(host.fuse(case.over(OPHOST)), arrays, expected)


def time_case(settings, host, case):
    """Seconds in each round for each side, and the share of torch.compile's first call."""
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, "float32") for shape in case.shapes]
    tensors = [*map(torch.tensor, arrays)]
    expected = case.over(EAGER)(*(x.double() for x in tensors))

    def measure(function, inputs, threads=None, expression="f(*inputs)"):
        prepare = (lambda _: torch.set_num_threads(threads)) if threads else None
        torch.set_num_threads(threads or THREAD_COUNTS[-1])
        seconds = first_call(function, inputs, expected)
        names = {"f": function, "inputs": inputs, "wait": jax.block_until_ready}
        return Contender(expression, names, prepare).back_to_back, seconds

    measures, firsts = {}, {}
    measures["ophost"], _ = measure(
        host.fuse(case.over(OPHOST)), [host.tensor(x, "cpu") for x in arrays]
    )
    measures["jax.jit", 0], _ = measure(
        jax.jit(case.over(JAX)), [*map(jax.device_put, arrays)], None, "wait(f(*inputs))"
    )
    torch.compiler.reset()
    for n in THREAD_COUNTS:
        measures["eager PyTorch", n], _ = measure(case.over(EAGER), tensors, n)
        compiled = torch.compile(case.over(TORCH), dynamic=False, fullgraph=True, options=INDUCTOR)
        measures["torch.compile", n], firsts[n] = measure(compiled, tensors, n)
    t = sample(measures, settings.rounds)
    best = {peer: min((t[key] for key in t if key[0] == peer), key=np.median) for peer in PEERS}
    return t["ophost"], best, (cold_graph(settings, case, arrays, expected), min(firsts.values()))


def steady_state(settings, host):
    torch.compile(lambda x: x.sin() + 1)(torch.ones(64))  # its set-up is not any one graph's
    print(f"  torch.compile uses {pick_vec_isa() or 'scalar code'}")
    print_row("", "ophost", *PEERS, "first calls")
    speedups, shares = {}, []
    for case in CASES:
        ours, peers, (own_first, their_first) = time_case(settings, host, case)
        speedups[case.label] = {peer: ratio(seconds, ours) for peer, seconds in peers.items()}
        shares.append(own_first / their_first)
        print_row(
            case.label,
            *map(microseconds, [ours, *peers.values()]),
            f"{own_first:.2f} / {their_first:.2f} s",
        )
    for label, by_peer in speedups.items():
        print_target(f"{label}: best peer / ophost", min(by_peer.values()), "x", at_least=0.9)
    for peer in PEERS:
        mean = np.exp(np.log([by_peer[peer] for by_peer in speedups.values()]).mean())
        print_target(
            f"{peer} / ophost, geometric mean", mean, "x", at_least=3 if peer == PEERS[0] else 1
        )
    print_target("first call / torch.compile's, worst case", max(shares), "x", at_most=0.2)


def tiny_tensors(settings, host):
    x = np.linspace(-1, 1, 16, dtype="float32")
    fused = host.fuse(lambda a, b: graph.maximum(a * 2 + b, 0) * a - b)
    expected = np.maximum(x * 2 + x, 0) * x - x
    names = {"fused": fused, "op": host.ops.bias_gelu, "x": x}
    measures = {"fused": Contender("fused(x, x)", names).check(expected).back_to_back}
    measures["op"] = Contender("op(x, x)", names).back_to_back
    t = sample(measures, settings.rounds)
    print(
        f"\nOn 16 floats: five ops fused {microseconds(t['fused'])}, "
        f"bias_gelu {microseconds(t['op'])}"
    )
    print_target("fused function / one op's call", ratio(t["fused"], t["op"]), "x", at_most=2)


def long_graphs(host):
    print("\nFrom lazy tensors to the first result, for a chain of products, sums and tanh")
    x, for_each = np.linspace(-1, 1, 64, dtype="float32"), []
    for count in 1000, 10_000:
        start = time.perf_counter()
        y, expected = graph.lazy(x), x
        for _ in range(count // 4):
            y = graph.tanh(y * 0.5 + x) - x
        actual = host.evaluate(y)
        for_each.append((time.perf_counter() - start) / count)
        for _ in range(count // 4):
            expected = np.tanh(expected * 0.5 + x) - x
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)
        print_row(f"{count:,} nodes", f"{for_each[-1] * count:.2f} s")
    print_target("time for each node, 10,000 / 1,000", for_each[1] / for_each[0], "x", at_most=1.5)


def run(settings):
    # Or in some runs the peers' results are born on fresh pages, which costs them tenfold.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
    print(f"\nGraphs, with inputs from host.empty; jax {jax.__version__}")
    with ophost.connect() as host, fresh_cache():  # an earlier part may have compiled the same
        steady_state(settings, host)
        tiny_tensors(settings, host)
        long_graphs(host)
