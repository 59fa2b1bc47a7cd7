"""Random kernels on each device, against plain Python.

OPHOST_TEST_SEEDS=100-2000 runs those seeds on every target; add `-k cpu` or the like for one.
"""

import contextlib

import pytest

import ophost
from kernel_support import Target, as_tuple, assert_agrees, dirty_like, needs_cuda, run_file, seeds
from random_inputs import SIZES, arguments, large_sizes
from random_kernels import RandomKernel

# As errors, these are how plain Python reports an integer's division by zero.
pytestmark = pytest.mark.filterwarnings("error:// or % by zero")
FAILURES = (IndexError, OverflowError, ZeroDivisionError, RuntimeWarning)


def generated(seed, folder):
    kernel = RandomKernel(seed)
    return kernel, run_file(folder / f"{kernel.name}.py", kernel.source)[kernel.name]


@contextlib.contextmanager
def reported(kernel, where):
    try:
        yield
    except (Exception, pytest.fail.Exception):
        print(f"Seed {kernel.seed}, {where}:")
        for number, line in enumerate(kernel.source.splitlines(), 1):
            print(f"{number:4} {line}")
        raise


def outcome(function, kernel, sizes, failures, **options):
    """Every tensor after the call, by name, or None if the call failed."""
    inputs, attrs = arguments(kernel, sizes)
    try:
        results = as_tuple(function(*inputs, **attrs, **options))
    except failures:
        return None
    tensors = [*kernel.inputs, *kernel.returned]
    return dict(zip((t.name for t in tensors), [*inputs, *results], strict=True))


def assert_same_outcome(actual, expected, tolerances):
    assert (actual is None) == (expected is None), f"only one failed: {actual=}, {expected=}"
    for name in expected or ():
        assert_agrees(actual[name], expected[name], tolerances.get(name), name)


def compare(seed, folder, *targets):
    kernel, function = generated(seed, folder)
    references = {sizes: outcome(function, kernel, sizes, FAILURES) for sizes in SIZES}
    for target in targets:
        tolerances = {t.name: target.tolerance(t.dtype) for t in kernel.approximate}
        with reported(kernel, "in its build"):
            op = target.compile(function, precise=kernel.ordered)
        for sizes, expected in references.items():
            out = tuple(
                dirty_like(target.host, expected[t.name])
                if expected and t in kernel.outputs
                else None
                for t in kernel.returned
            )
            with reported(kernel, f"on {target.name}, where n, m, k = {sizes}"):
                actual = outcome(op, kernel, sizes, ophost.OpFailed, out=out if out[1:] else out[0])
                assert_same_outcome(actual, expected, tolerances)


@seeds(0, 23)
def test_on_the_cpu(host, seed, tmp_path):
    names = ["precise"] if RandomKernel(seed).ordered else ["cpu", "precise"]
    compare(seed, tmp_path, *(Target(host, name) for name in names))


@seeds(24, 29)
def test_on_opencl(device_host, seed, tmp_path):
    compare(seed, tmp_path, Target(device_host, "opencl"))


@needs_cuda
@seeds(30, 37)
def test_on_cuda(device_host, seed, tmp_path):
    compare(seed, tmp_path, Target(device_host, "cuda"))


@seeds(38, 45)
def test_threads_change_no_bit(thread_daemons, seed, tmp_path):
    """The sizes that plain Python can run are too small to be spread over threads."""
    kernel, function = generated(seed, tmp_path)
    with ophost.connect(thread_daemons[0]) as one, ophost.connect(thread_daemons[1]) as three:
        for sizes in large_sizes(kernel):
            with reported(kernel, f"where n, m, k = {sizes}"):
                expected, actual = (
                    outcome(host.compile(function), kernel, sizes, ophost.OpFailed)
                    for host in (one, three)
                )
                assert_same_outcome(actual, expected, {})


def test_most_kernels_end_well_with_something_to_compare(tmp_path):
    outputs, failed = [], 0
    for seed in range(46):
        kernel, function = generated(seed, tmp_path)
        tensors = outcome(function, kernel, (16, 8, 7), FAILURES)
        failed += tensors is None
        outputs += [tensors[t.name] for t in kernel.outputs if tensors]
    assert 2 <= failed <= 9
    assert sum(bool((abs(y) > 0).any()) for y in outputs) > 0.7 * len(outputs) > 150
