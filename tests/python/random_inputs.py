"""Sizes and values for the inputs of a random kernel."""

import math

import numpy as np

# n, m and k: around the widths of vectors, and one and none.
SIZES = [
    (70, 5, 3),
    (7, 33, 2),
    (16, 8, 7),
    (33, 17, 1),
    (3, 2, 35),
    (1, 1, 1),
    (0, 3, 2),
    (9, 0, 0),
]
LARGE_TRIPS = 1_000_000


def extents(shape, sizes):
    return tuple(eval(extent, dict(zip("nmk", sizes, strict=True))) for extent in shape)


def most_trips(shape):
    return max(math.prod(extents(shape, sizes)) for sizes in SIZES)


def large_sizes(kernel):
    """Enough work for several threads, and too much for plain Python."""
    shapes = kernel.nests + [t.shape for t in kernel.inputs + kernel.outputs]
    for axis in range(2):
        sizes = [13, 11, 3]
        while max(math.prod(extents(shape, sizes)) for shape in shapes) < LARGE_TRIPS:
            sizes[axis] = 2 * sizes[axis] + 1
        yield tuple(sizes)


def arguments(kernel, sizes):
    """The inputs and the attributes."""
    rng = np.random.default_rng([kernel.seed, *sizes])
    edges = rng.choice([0, 0, 0.05])
    inputs = [_values(rng, tensor, sizes, edges) for tensor in kernel.inputs]
    attrs = {"alpha": rng.normal(), "step": int(rng.integers(1, 5)), "flag": rng.random() < 0.5}
    return inputs, attrs if rng.random() < 0.7 else {}


def _values(rng, tensor, sizes, edges):
    shape, dtype = extents(tensor.shape, sizes), np.dtype(tensor.dtype)
    if tensor.holds == "tame":
        return rng.integers(-4, 5, shape).astype(dtype)
    if tensor.holds != "any":
        size = min(*extents([tensor.holds], sizes), np.iinfo(dtype).max)
        return rng.integers(-size * (dtype.kind == "i"), max(size, 1), shape).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        values = np.where(
            rng.random(shape) < 0.2, rng.integers(-6, 7, shape) / 2, rng.normal(0, 3, shape)
        )
        special = [np.nan, np.inf, -np.inf, -0.0, 6e4, -1e-4]
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(max(limits.min, -9), 12, shape).astype(dtype)
        anywhere = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        values = np.where(rng.random(shape) < 0.1, anywhere, values)
        special = [limits.min, limits.max, limits.min + 1]
    special = rng.choice(np.array(special, dtype), shape)
    return np.where(rng.random(shape) < edges, special, values).astype(dtype)
