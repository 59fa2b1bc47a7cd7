"""Timing in paired, shuffled rounds, and the lines of the report."""

import random
import time
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np

REST_S = 0.010
BATCH_S = 0.010
QUIET_S = 0.012  # over a scheduler tick, at which other threads' time is counted
MAX_SPIN_S = 5


@dataclass(frozen=True)
class Settings:
    rounds: int
    spin_floor: Path
    folder: Path
    plot: Path | None


class Contender:
    """An expression to time, which timeit inlines so that no wrapper is measured with it.

    `prepare(count)`, if given, runs untimed before each batch of that many evaluations.
    """

    def __init__(self, expression, names, prepare=None):
        self._expression, self._names = expression, names
        self._prepare = prepare or (lambda count: None)
        self._timer = timeit.Timer(expression, globals=names)
        self._batch = None

    def check(self, expected, tolerance=0.0):
        self._prepare(1)
        actual = np.asarray(eval(self._expression, self._names))
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)
        return self

    def time(self, count, warm_up):
        self._prepare(warm_up + count)
        self._timer.timeit(warm_up)
        return self._timer.timeit(count) / count

    def back_to_back(self):
        """Seconds for each call of one batch."""
        if self._batch is None:
            self._batch = max(3, int(BATCH_S / self.time(10, warm_up=10)))
        return self.time(self._batch, warm_up=1 + self._batch // 4)

    def once(self):
        return self._timer.timeit(1)

    def after_rest(self):
        self._prepare(1)
        time.sleep(REST_S)
        return self.once()


def _wait_for_quiet():
    """A peer's threads go on spinning after its batch, and would take a core from the next."""
    deadline = time.monotonic() + MAX_SPIN_S
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(QUIET_S)
        if time.process_time() - before < QUIET_S / 10:
            return
    raise RuntimeError(f"a thread was still busy {MAX_SPIN_S} s after its batch")


def sample(measures, rounds, *, quiet=True):
    """Runs every measure once a round, in a new order. Returns each one's array of seconds."""
    samples = {name: [] for name in measures}
    order, shuffler = list(measures), random.Random(0)
    for _ in range(rounds):
        shuffler.shuffle(order)
        for name in order:
            if quiet:
                _wait_for_quiet()
            samples[name].append(measures[name]())
    return {name: np.array(values) for name, values in samples.items()}


def ratio(numerators, denominators):
    return float(np.median(numerators / denominators))


def microseconds(seconds):
    return f"{np.median(seconds) * 1e6:,.2f} µs"


def print_times(title, samples):
    print(f"\n{title}")
    for name, seconds in samples.items():
        print(f"  {name:<58}{microseconds(seconds):>14}")


def print_target(what, figure, unit, *, at_most=None, at_least=None):
    met = figure <= at_most if at_least is None else figure >= at_least
    bound = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    verdict = "met" if met else "MISSED"
    print(f"  {what:<58}{figure:>11,.2f}{unit:<4} target {bound}{unit}: {verdict}", flush=True)
