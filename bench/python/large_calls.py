"""What a large input costs, and whether memory stays flat over a million calls."""

import os
from pathlib import Path

import numpy as np

import ophost
from measure import Contender, print_target, print_times, ratio, sample

MIB = 1 << 20

MANIFEST = """
code: |
  #include <stdint.h>
  void last(const float *x, int64_t n, float *y) { *y = x[n - 1]; }
ops:
  last:
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[]"}
    args: ptr x, int64 N, ptr y
"""


def copies(settings, host, last):
    ordinary = np.random.default_rng(0).random(16 * MIB, np.float32)
    shared, target = host.empty(ordinary.shape), np.empty_like(ordinary)
    shared[:] = ordinary
    inputs = {"ordinary": ordinary, "shared": shared, "small": shared[-16:]}
    contenders = {
        name: Contender("op(x)", {"op": last, "x": x}).check(ordinary[-1])
        for name, x in inputs.items()
    }
    names = {"copy": np.copyto, "target": target, "x": ordinary}
    contenders["memcpy"] = Contender("copy(target, x) or target", names).check(ordinary)
    t = sample({name: c.back_to_back for name, c in contenders.items()}, settings.rounds)
    print_times(
        "An op that reads one element",
        {
            "64 MiB, an ordinary array": t["ordinary"],
            "one memcpy of it": t["memcpy"],
            "64 MiB, from host.empty": t["shared"],
            "64 B, from host.empty": t["small"],
        },
    )
    print_target("ordinary / memcpy", ratio(t["ordinary"], t["memcpy"]), "x", at_most=1.3)
    print_target("host.empty: 64 MiB / 64 B", ratio(t["shared"], t["small"]), "x", at_most=1.1)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def flatness(host):
    x, softmax = np.zeros(1 << 14, np.float32), host.ops.softmax
    rng = np.random.default_rng(0)

    def calls(count):
        for _ in range(count // 1000):
            for size in (2 ** rng.uniform(0, 14, 1000)).astype(int).tolist():
                y = softmax(x[:size])
            np.testing.assert_allclose(y, 1 / size, rtol=1e-5)
        return resident_bytes()

    host.trim()
    before = calls(50_000)
    growth = calls(1_000_000) - before
    print("\nA million calls of 4 B to 64 KiB")
    print_target("growth of resident memory", growth / MIB, " MiB", at_most=1)


def run(settings):
    plugin = settings.folder / "last"
    plugin.mkdir()
    (plugin / "ophost.yaml").write_text(MANIFEST)
    with ophost.connect(plugins=[plugin]) as host:
        copies(settings, host, host.ops.last)
        flatness(host)
