"""Ops that the tests of graphs define on a connection of their own."""

import pytest

from kernel_support import needs_cuda

DEVICES = ["cpu", "opencl", pytest.param("cuda", marks=needs_cuda)]

CODE = """#include <ophost/op.h>
#include <stdlib.h>

int above(oph_context *ctx, const oph_tensor *x, oph_tensor *kept, oph_tensor *marks, double limit)
{
    const float *in = x->data;
    int64_t count = 0;
    for (int64_t i = 0; i < oph_size(x); i++)
        if ((((bool *)marks->data)[i] = in[i] > limit))
            ((float *)kept->data)[count++] = in[i];
    return oph_set_dim(ctx, "K", count);
}

int ramp_infer(oph_context *ctx, const oph_tensor *count, oph_tensor *y, oph_tensor *runs)
{
    y->shape[0] = *(const int64_t *)count->data;
    return y->shape[0] < 0 ? oph_invalid(ctx, "the count is negative") : 0;
}

int ramp(oph_context *ctx, const oph_tensor *count, oph_tensor *y, oph_tensor *runs)
{
    static int64_t n_runs;
    if (oph_size(y) == 13)
        abort();
    for (int64_t i = 0; i < oph_size(y); i++)
        ((float *)y->data)[i] = (float)i;
    *(int64_t *)runs->data = ++n_runs;
    return 0;
}

void *total_new(oph_context *ctx) { return calloc(1, sizeof(float)); }

/* The order of its calls shows in the result. */
int fold(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    float *total = oph_state(ctx);
    for (int64_t i = 0; i < oph_size(x); i++) {
        if (((const float *)x->data)[i] < 0)
            abort();
        ((float *)y->data)[i] = *total = *total * 0.5f + ((const float *)x->data)[i];
    }
    return 0;
}

int add_into(oph_context *ctx, oph_tensor_list *sums, const oph_tensor *x)
{
    for (int64_t k = 0; k < sums->count; k++)
        for (int64_t i = 0; i < oph_size(x); i++)
            ((float *)sums->data[k].data)[i] += ((const float *)x->data)[i];
    return 0;
}

int by_columns(oph_context *ctx, const oph_tensor *x, oph_tensor *y, oph_tensor *stored)
{
    memcpy(y->data, x->data, (size_t)oph_size(x) * 16);
    memcpy(stored->data, x->data, (size_t)oph_size(x) * 16);
    return 0;
}

int to_bfloat16(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        ((uint16_t *)y->data)[i] = ((const uint32_t *)x->data)[i] >> 16;
    return 0;
}

int from_bfloat16(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        ((uint32_t *)y->data)[i] = (uint32_t)((const uint16_t *)x->data)[i] << 16;
    return 0;
}

int mute(oph_context *ctx, const oph_tensor *x, oph_tensor *y) { return 0; }
"""

OPS = {
    "above": {
        "inputs": {"x": "float32[N]"},
        "outputs": {"kept": "float32[K <= N]", "marks": "bool[N]"},
        "attrs": {"limit": "float = 0"},
    },
    "ramp": {
        "inputs": {"count": {"type": "int64[]", "values": True}},
        "outputs": {"y": "float32[?]", "runs": "int64[]"},
        "infer": "ramp_infer",
    },
    "fold": {
        "inputs": {"x": "float32[N]"},
        "outputs": {"y": "float32[N]"},
        "stateful": True,
        "create": "total_new",
    },
    "add_into": {
        "inputs": {"sums": {"type": "float32[N]", "list": True, "mutable": True}, "x": "float32[N]"}
    },
    "by_columns": {
        "inputs": {"x": {"type": "complex128[A, B, C]", "order": "F"}},
        "outputs": {
            "y": {"type": "complex128[A, B, C]", "order": "F"},
            "stored": "complex128[A * B * C]",
        },
    },
    "to_bfloat16": {"inputs": {"x": "float32[...]"}, "outputs": {"y": "bfloat16[...]"}},
    "from_bfloat16": {"inputs": {"x": "bfloat16[...]"}, "outputs": {"y": "float32[...]"}},
    "mute": {"inputs": {"x": "float32[N]"}, "outputs": {"y": "bytes[N]"}},
}


def define_graph_ops(host, edit=""):
    host.define({"code": CODE + edit, "ops": OPS})
    return host.ops


def define_widen(host, dtype):
    """Its output's dtype is in the text of a graph that calls it."""
    code = """#include <ophost/op.h>
int widen(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    *(DTYPE_Y *)y->data = *(const int64_t *)x->data;
    return 0;
}"""
    op = {"inputs": {"x": "int64[]"}, "outputs": {"y": f"{dtype}[]"}}
    return host.define({"code": code, "ops": {"widen": op}}).widen
