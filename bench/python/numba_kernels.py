"""The same kernels as Numba's experts write them, with float32 throughout and outputs given."""

import numba
import numpy as np
from numba import prange

ZERO, ONE, TWO, EPSILON = np.float32([0, 1, 2, 1e-5])


def compiled(name, arguments, *, parallel):
    """For exactly these contiguous arrays, and with no test for a zero divisor."""
    signature = numba.void(*map(numba.typeof, arguments))
    options = {"parallel": parallel, "fastmath": True, "error_model": "numpy"}
    return numba.njit(signature, **options)(globals()[name])


def start():
    """Takes the cost of Numba's first compilation and of its threads, and says how it is set up."""
    x = np.zeros(1, "float32")
    for parallel in (False, True):
        compiled("_first", [x], parallel=parallel)(x)
    svml = (
        "with SVML" if numba.config.USING_SVML else "without SVML, so its exp and tanh are scalar"
    )
    threads = f"{numba.get_num_threads()} threads of the layer {numba.threading_layer()}"
    return f"Numba {numba.__version__} on {threads}, {svml}"


def _first(x):
    for i in prange(len(x)):
        x[i] = np.exp(x[i])


def chain(a, b, y):
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            y[i, j] = np.tanh(a[i, j] * TWO + ONE) * b[i, j] + a[i, j]


def lstm_cell(gates, c, new_c, new_h):
    batch, size = c.shape
    for b in prange(batch):
        i, j = gates[b, :size], gates[b, size : 2 * size]
        f, o = gates[b, 2 * size : 3 * size], gates[b, 3 * size :]
        for k in range(size):
            kept = c[b, k] / (ONE + np.exp(-(f[k] + ONE)))
            state = kept + np.tanh(j[k]) / (ONE + np.exp(-i[k]))
            new_c[b, k] = state
            new_h[b, k] = np.tanh(state) / (ONE + np.exp(-o[k]))


def row_softmax(x, y):
    rows, columns = x.shape
    for i in prange(rows):
        largest = x[i, 0]
        for j in range(columns):
            largest = max(largest, x[i, j])
        total = ZERO
        for j in range(columns):
            value = np.exp(x[i, j] - largest)
            y[i, j] = value
            total += value
        factor = ONE / total
        for j in range(columns):
            y[i, j] *= factor


def row_layer_norm(x, scale, bias, y):
    rows, columns = x.shape
    for i in prange(rows):
        total = ZERO
        for j in range(columns):
            total += x[i, j]
        mean = total / np.float32(columns)
        squares = ZERO
        for j in range(columns):
            difference = x[i, j] - mean
            squares += difference * difference
        factor = ONE / np.sqrt(squares / np.float32(columns) + EPSILON)
        for j in range(columns):
            y[i, j] = (x[i, j] - mean) * factor * scale[j] + bias[j]


def stencil(x, weights, y):
    # Written out, with the weights in registers, so that the inner loop becomes vector code.
    w0, w1, w2 = weights[0, 0], weights[0, 1], weights[0, 2]
    w3, w4, w5 = weights[1, 0], weights[1, 1], weights[1, 2]
    w6, w7, w8 = weights[2, 0], weights[2, 1], weights[2, 2]
    for i in prange(y.shape[0]):
        above, middle, below = x[i], x[i + 1], x[i + 2]
        for j in range(y.shape[1]):
            total = above[j] * w0 + above[j + 1] * w1 + above[j + 2] * w2
            total += middle[j] * w3 + middle[j + 1] * w4 + middle[j + 2] * w5
            y[i, j] = total + below[j] * w6 + below[j + 1] * w7 + below[j + 2] * w8


def distances(a, b, y):
    for i in prange(a.shape[0]):
        for j in range(b.shape[0]):
            total = ZERO
            for k in range(a.shape[1]):
                difference = a[i, k] - b[j, k]
                total += difference * difference
            y[i, j] = np.sqrt(total)


def running_sum(x, y):
    for i in prange(x.shape[0]):
        total = ZERO
        for j in range(x.shape[1]):
            total += x[i, j]
            y[i, j] = total


def triangles(starts, neighbours, count):
    total = 0
    for u in prange(len(starts) - 1):
        found = 0
        for edge in range(starts[u], starts[u + 1]):
            v = neighbours[edge]
            # Unsigned indices spare the test for a negative one.
            p, p_end = np.uint64(starts[u]), np.uint64(starts[u + 1])
            q, q_end = np.uint64(starts[v]), np.uint64(starts[v + 1])
            while p < p_end and q < q_end:
                if neighbours[p] < neighbours[q]:
                    p += np.uint64(1)
                elif neighbours[p] > neighbours[q]:
                    q += np.uint64(1)
                else:
                    found += 1
                    p += np.uint64(1)
                    q += np.uint64(1)
        total += found
    count[0] = total
