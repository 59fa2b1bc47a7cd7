"""Measures the Python package beside its peers, and prints each target with its verdict."""

import argparse
import importlib
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

from measure import Settings

PARTS = [
    "small_calls",
    "large_calls",
    "sizes",
    "bundled_ops",
    "kernels",
    "graphs",
    "torch_operator",
    "embedding",
    "triton_peer",
]
PACKAGES = ["ophost", "numpy", "torch", "onnxruntime", "grpcio", "apache-tvm-ffi", "iceoryx2"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spin-floor", type=Path, required=True, help="the spin-floor program")
    parser.add_argument("--rounds", type=int, default=21, help="paired rounds for each figure")
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    parser.add_argument("--plot", type=Path, help="the SVG file that `sizes` draws")
    args = parser.parse_args()
    if not args.spin_floor.is_file():
        parser.error(f"{args.spin_floor} is not built: run `make bench`")

    print(", ".join(f"{name} {version(name)}" for name in PACKAGES))
    print(f"{len(os.sched_getaffinity(0))} CPUs; medians of {args.rounds} paired, shuffled rounds")
    with tempfile.TemporaryDirectory(prefix="ophost-bench-") as folder:
        os.environ["OPHOST_CACHE"] = os.path.join(folder, "cache")
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(folder, "inductor")
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a pool would outlast the compiling
        settings = Settings(args.rounds, args.spin_floor.resolve(), Path(folder), args.plot)
        for part in args.only or PARTS:
            importlib.import_module(part).run(settings)


if __name__ == "__main__":
    main()
