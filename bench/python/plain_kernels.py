"""The benchmark's kernels, with no hints and no tuning. This file is also a plugin."""

import ophost


@ophost.kernel
def chain(a, b):
    y = output_tensor(a.shape, a.dtype)
    for g in grid(a.shape):
        y[g] = tanh(a[g] * 2 + 1) * b[g] + a[g]
    return y


@ophost.kernel
def lstm_cell(gates, c, forget_bias=1.0):
    batch, size = c.shape
    new_c = output_tensor(c.shape, c.dtype)
    new_h = output_tensor(c.shape, c.dtype)
    for b in range(batch):
        for k in range(size):
            i = gates[b, k]
            j = gates[b, size + k]
            f = gates[b, 2 * size + k]
            o = gates[b, 3 * size + k]
            state = c[b, k] * sigmoid(f + forget_bias) + sigmoid(i) * tanh(j)
            new_c[b, k] = state
            new_h[b, k] = tanh(state) * sigmoid(o)
    return new_c, new_h


@ophost.kernel
def row_softmax(x):
    rows, columns = x.shape
    y = output_tensor(x.shape, x.dtype)
    for i in range(rows):
        largest = x[i, 0]
        for j in range(columns):
            largest = max(largest, x[i, j])
        total = 0.0
        for j in range(columns):
            y[i, j] = exp(x[i, j] - largest)
            total += y[i, j]
        for j in range(columns):
            y[i, j] /= total
    return y


@ophost.kernel
def row_layer_norm(x, scale, bias, epsilon=1e-5):
    rows, columns = x.shape
    y = output_tensor(x.shape, x.dtype)
    for i in range(rows):
        total = 0.0
        for j in range(columns):
            total += x[i, j]
        mean = total / columns
        squares = 0.0
        for j in range(columns):
            squares += (x[i, j] - mean) ** 2
        factor = rsqrt(squares / columns + epsilon)
        for j in range(columns):
            y[i, j] = (x[i, j] - mean) * factor * scale[j] + bias[j]
    return y


@ophost.kernel
def stencil(x, weights):
    rows, columns = x.shape
    y = output_tensor((rows - 2, columns - 2), x.dtype)
    for i in range(rows - 2):
        for j in range(columns - 2):
            for di in range(3):
                for dj in range(3):
                    y[i, j] += x[i + di, j + dj] * weights[di, dj]
    return y


@ophost.kernel
def distances(a, b):
    y = output_tensor((a.shape[0], b.shape[0]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            total = 0.0
            for k in range(a.shape[1]):
                difference = a[i, k] - b[j, k]
                total += difference * difference
            y[i, j] = sqrt(total)
    return y


@ophost.kernel
def running_sum(x):
    y = output_tensor(x.shape, x.dtype)
    for i in range(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            total += x[i, j]
            y[i, j] = total
    return y


@ophost.kernel
def triangles(starts, neighbours):
    """Each vertex lists its neighbours of a higher number, in order."""
    count = output_tensor((1,), "int64")
    for u in range(len(starts) - 1):
        for edge in range(starts[u], starts[u + 1]):
            v = neighbours[edge]
            p, p_end = starts[u], starts[u + 1]
            q, q_end = starts[v], starts[v + 1]
            for _ in range(p_end - p + q_end - q):
                if p < p_end and q < q_end:
                    if neighbours[p] < neighbours[q]:
                        p += 1
                    elif neighbours[p] > neighbours[q]:
                        q += 1
                    else:
                        count[0] += 1
                        p += 1
                        q += 1
    return count
