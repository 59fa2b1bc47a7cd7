"""Measures the bundled CUDA kernels beside PyTorch's, and the whole trip to a worker."""

import argparse
import ctypes
import tempfile
import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F

import ophost
from measure import microseconds, print_target, print_times, ratio, sample

BATCH = 20
EPSILON = 1e-5
# DLPack's code and bits, and the error that is allowed against float64.
DTYPES = {
    "float32": (2, 32, 1e-5),
    "float16": (2, 16, 1e-3),
    "bfloat16": (4, 16, 8e-3),
    "float64": (2, 64, 1e-12),
}
# How many weights each op takes, and PyTorch's way to the same result.
OPS = {
    "softmax": (0, lambda axis, x: torch.softmax(x, axis)),
    "layer_norm": (2, lambda _, x, scale, bias: F.layer_norm(x, scale.shape, scale, bias, EPSILON)),
    "rms_norm": (1, lambda _, x, scale: F.rms_norm(x, scale.shape, scale, EPSILON)),
    "bias_gelu": (1, lambda _, x, bias: F.gelu(x + bias)),
}
PHASES = ["compute", "wait", "transfer"]


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    width: int
    axis: int = -1


def all_cases():
    for op in OPS:
        for dtype in DTYPES:
            widths = (
                (128, 768, 4096, 50257, 131072) if dtype in ("float32", "bfloat16") else (4096,)
            )
            yield from (Case(op, dtype, width) for width in widths)
            if op == "softmax":
                yield Case(op, dtype, 4096, axis=0)


def load_direct(path):
    queue = ctypes.CDLL(path).direct_queue
    numbers = [ctypes.c_int] * 2 + [ctypes.c_int64] * 3
    queue.argtypes = [ctypes.c_char_p, *numbers, *[ctypes.c_void_p] * 4]
    return queue


def on_the_gpu(step):
    """Seconds of the GPU's own time for each step. The first ones hide the cost of queueing."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for index in range(2 * BATCH):
        if index == BATCH:
            start.record()
        step()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / BATCH


def on_the_clock(step):
    """Seconds for each step, where a step returns once its result is there."""
    step()
    start = time.perf_counter()
    for _ in range(BATCH):
        step()
    return (time.perf_counter() - start) / BATCH


def totals(host, op):
    rows = [row for row in host.stats()["ops"] if row["op"] == op]
    return [sum(row[key] for row in rows) for key in ["calls", *(f"{p}_seconds" for p in PHASES)]]


class Trial:
    """One case's tensors, and each route from them to a result."""

    def __init__(self, host, direct, case, size_bytes):
        self._host, self._direct, self._case = host, direct, case
        self._code, self._bits, self._tolerance = DTYPES[case.dtype]
        n_weights, self._peer = OPS[case.op]
        self.shape = (max(1, size_bytes * 8 // self._bits // case.width), case.width)
        dtype = getattr(torch, case.dtype)
        shapes = [self.shape] + [self.shape[1:]] * n_weights
        self._inputs = [torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes]
        self._shared = [
            self._empty(shape).copy_(x) for shape, x in zip(shapes, self._inputs, strict=True)
        ]
        self._y = self._empty(self.shape)
        self._op = host.op(case.op, **({"axis": case.axis} if case.op == "softmax" else {}))
        self._weights = (ctypes.c_void_p * 2)(*(x.data_ptr() for x in self._inputs[1:]))
        self._stream = torch.cuda.current_stream()

    def _empty(self, shape):
        return torch.from_dlpack(self._host.empty(shape, self._case.dtype, device="cuda"))

    def pytorch(self):
        return self._peer(self._case.axis, *self._inputs)

    def pytorch_and_wait(self):
        self.pytorch()
        self._stream.synchronize()

    def kernel(self):
        case = self._case
        pointers = self._inputs[0].data_ptr(), self._y.data_ptr(), self._weights
        layout = self._code, self._bits, *self.shape, case.axis
        if self._direct(case.op.encode(), *layout, *pointers, self._stream.cuda_stream):
            raise RuntimeError(f"{case} could not be queued")
        return self._y

    def trip(self):
        self._op(*self._shared, out=self._y)
        return self._y

    def trip_with_copies(self):
        return self._op(*self._inputs)

    def check(self):
        expected = self._peer(self._case.axis, *(x.double() for x in self._inputs))
        # A probability is far below 1, so only float16's least step is forgiven there.
        floor = min(self._tolerance, 6e-8) if self._case.op == "softmax" else self._tolerance
        for route in (self.kernel, self.trip, self.trip_with_copies):
            self._y.fill_(float("nan"))
            torch.testing.assert_close(route().double(), expected, rtol=self._tolerance, atol=floor)


def run_case(host, direct, case, args):
    trial = Trial(host, direct, case, int(args.mib * 2**20))
    trial.check()
    times = sample(
        {
            "PyTorch": lambda: on_the_gpu(trial.pytorch),
            "kernel": lambda: on_the_gpu(trial.kernel),
            "PyTorch and a wait": lambda: on_the_clock(trial.pytorch_and_wait),
            "the trip, on tensors from host.empty": lambda: on_the_clock(trial.trip),
            "the trip, on PyTorch's own tensors": lambda: on_the_clock(trial.trip_with_copies),
        },
        args.rounds,
        quiet=False,
    )
    print_times(f"{case.op} of {case.dtype}{list(trial.shape)}, axis {case.axis}", times)
    before = totals(host, case.op)
    on_the_clock(trial.trip)
    calls, *spent = (now - then for now, then in zip(totals(host, case.op), before, strict=True))
    for phase, seconds in zip(PHASES, spent, strict=True):
        print(f"  {f'in the worker, {phase}':<58}{microseconds(seconds / calls):>14}")
    speed = ratio(times["PyTorch"], times["kernel"])
    print_target("the kernel's speed against PyTorch's", speed, "x", at_least=0.9)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--direct", required=True, help="the library made from direct.c")
    parser.add_argument("--rounds", type=int, default=11, help="paired rounds for each figure")
    parser.add_argument("--mib", type=float, default=64, help="the size of each x")
    parser.add_argument("--only", choices=list(OPS), action="append", help="run just this op")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error(f"PyTorch {torch.__version__} cannot use a GPU here")

    print(f"\ntorch {torch.__version__}; medians of {args.rounds} paired, shuffled rounds")
    direct = load_direct(args.direct)
    # Naming a folder, even one without plugins, makes sure of a private daemon.
    with tempfile.TemporaryDirectory() as none, ophost.connect(plugins=none) as host:
        for case in all_cases():
            if case.op in (args.only or OPS):
                run_case(host, direct, case, args)


if __name__ == "__main__":
    main()
