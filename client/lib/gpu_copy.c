/* Copies tensors of any strides on a GPU. */
#include "gpu.h"
#include "layout.h"

#define BLOCK 256
#define MAX_BLOCKS 65535
#define WIDEST_UNIT 16

/* A walk, with the units in a run as its first dimension. */
struct dimensions {
    struct {
        int64_t extent, step;
    } items[OPH_MAX_RANK + 2];
};

_Static_assert(sizeof(struct dimensions) == 544, "as the kernel declares it");

/* PTX, so that building the library needs no nvcc. Each thread moves units of 1 to 16 bytes. */
static const char copier[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry oph_copy(.param .u64 p_strided, .param .u64 p_dense, .param .u64 p_count,\n"
    "    .param .u64 p_unit, .param .u32 p_rank, .param .u32 p_scatter,\n"
    "    .param .align 8 .b8 p_dimensions[544])\n"
    "{\n"
    "    .reg .pred %done, %scatters, %fits;\n"
    "    .reg .b32 %block, %threads, %thread, %blocks, %left, %word;\n"
    "    .reg .b64 %index, %leap, %count, %unit, %rest, %cursor, %extent, %step, %outer;\n"
    "    .reg .b64 %place, %there, %here, %from, %to, %low, %high;\n"
    "    mov.u32 %block, %ctaid.x;\n"
    "    mov.u32 %threads, %ntid.x;\n"
    "    mov.u32 %thread, %tid.x;\n"
    "    mov.u32 %blocks, %nctaid.x;\n"
    "    mad.lo.u32 %thread, %block, %threads, %thread;\n"
    "    cvt.u64.u32 %index, %thread;\n"
    "    mul.wide.u32 %leap, %blocks, %threads;\n"
    "    ld.param.u64 %count, [p_count];\n"
    "    ld.param.u64 %unit, [p_unit];\n"
    "    ld.param.u32 %word, [p_scatter];\n"
    "    setp.ne.u32 %scatters, %word, 0;\n"
    "NEXT_UNIT:\n"
    "    setp.ge.u64 %done, %index, %count;\n"
    "    @%done bra END;\n"
    "    ld.param.u64 %there, [p_strided];\n"
    "    ld.param.u32 %left, [p_rank];\n"
    "    mov.b64 %cursor, p_dimensions;\n"
    "    mov.b64 %rest, %index;\n"
    "NEXT_DIMENSION:\n"
    "    ld.param.u64 %extent, [%cursor];\n"
    "    ld.param.u64 %step, [%cursor+8];\n"
    "    div.u64 %outer, %rest, %extent;\n"
    "    mul.lo.u64 %place, %outer, %extent;\n"
    "    sub.u64 %place, %rest, %place;\n"
    "    mad.lo.u64 %there, %place, %step, %there;\n"
    "    mov.b64 %rest, %outer;\n"
    "    add.u64 %cursor, %cursor, 16;\n"
    "    sub.u32 %left, %left, 1;\n"
    "    setp.eq.u32 %done, %left, 0;\n"
    "    @!%done bra NEXT_DIMENSION;\n"
    "    ld.param.u64 %here, [p_dense];\n"
    "    mad.lo.u64 %here, %index, %unit, %here;\n"
    "    selp.b64 %from, %here, %there, %scatters;\n"
    "    selp.b64 %to, %there, %here, %scatters;\n"
    "    setp.eq.u64 %fits, %unit, 1;\n"
    "    @%fits ld.global.u8 %word, [%from];\n"
    "    @%fits st.global.u8 [%to], %word;\n"
    "    setp.eq.u64 %fits, %unit, 2;\n"
    "    @%fits ld.global.u16 %word, [%from];\n"
    "    @%fits st.global.u16 [%to], %word;\n"
    "    setp.eq.u64 %fits, %unit, 4;\n"
    "    @%fits ld.global.u32 %word, [%from];\n"
    "    @%fits st.global.u32 [%to], %word;\n"
    "    setp.eq.u64 %fits, %unit, 8;\n"
    "    @%fits ld.global.u64 %low, [%from];\n"
    "    @%fits st.global.u64 [%to], %low;\n"
    "    setp.eq.u64 %fits, %unit, 16;\n"
    "    @%fits ld.global.v2.u64 {%low, %high}, [%from];\n"
    "    @%fits st.global.v2.u64 [%to], {%low, %high};\n"
    "    add.u64 %index, %index, %leap;\n"
    "    bra NEXT_UNIT;\n"
    "END:\n"
    "    ret;\n"
    "}\n";

const char *oph_gpu_copier_text(void)
{
    return copier;
}

/* A module is never unloaded, so all connections share one for each GPU. */
static oph_status find_copier(const struct oph_gpu *gpu, oph_cu_function *out_function,
                              oph_error *err)
{
    static oph_cu_function _Atomic loaded[OPH_MAX_DEVICES];
    if ((*out_function = loaded[gpu->device.device_id]))
        return OPH_OK;
    static const char what[] = "cannot load the kernel that copies views";
    oph_cu_module module;
    OPH_CU_TRY(module_load(&module, copier), what);
    OPH_CU_TRY(function_find(out_function, module, "oph_copy"), what);
    loaded[gpu->device.device_id] = *out_function;
    return OPH_OK;
}

static oph_status copy_view(struct oph_gpu_use *use, const struct oph_walk *walk,
                            oph_cu_pointer strided, oph_cu_pointer dense, size_t size_bytes,
                            bool scatter, oph_error *err)
{
    uint64_t bits = WIDEST_UNIT | walk->run_bytes | strided | dense;
    for (int i = 0; i < walk->ndim; i++)
        bits |= (uint64_t)walk->steps[i];
    uint64_t unit = bits & -bits, count = size_bytes / unit;
    struct dimensions dimensions = {{{(int64_t)(walk->run_bytes / unit), (int64_t)unit}}};
    uint32_t rank = walk->run_bytes > unit, scatters = scatter;
    for (int i = 0; i < walk->ndim; i++) {
        if (walk->shape[i] == 1)
            continue;
        dimensions.items[rank].extent = walk->shape[i];
        dimensions.items[rank++].step = walk->steps[i];
    }
    oph_cu_function function;
    OPH_TRY(find_copier(use->gpu, &function, err));
    void *parameters[] = {&strided, &dense, &count, &unit, &rank, &scatters, &dimensions};
    unsigned n_blocks = (unsigned)OPH_MIN((count + BLOCK - 1) / BLOCK, MAX_BLOCKS);
    OPH_CU_TRY(launch(function, n_blocks, 1, 1, BLOCK, 1, 1, 0, use->stream, parameters, NULL),
               "cannot copy a view on the GPU");
    return OPH_OK;
}

static oph_status copy_run(struct oph_gpu_use *use, oph_cu_pointer run, struct oph_dense dense,
                           bool scatter, oph_error *err)
{
    oph_cu_pointer other = (uintptr_t)dense.data;
    oph_cu_result result =
        dense.is_on_gpu ? oph_cu.copy(scatter ? run : other, scatter ? other : run,
                                      dense.size_bytes, use->stream)
        : scatter ? oph_cu.upload(run, dense.data, dense.size_bytes, use->stream)
                  : oph_cu.download(dense.data, run, dense.size_bytes, use->stream);
    return oph_cu_check(result, "cannot copy a tensor on the GPU", err);
}

/* The kernel cannot reach the host's memory. */
static oph_status copy_view_of_host(struct oph_gpu_use *use, const struct oph_walk *walk,
                                    oph_cu_pointer strided, struct oph_dense dense, bool scatter,
                                    oph_error *err)
{
    oph_cu_pointer between;
    OPH_CU_TRY(memory_new(&between, dense.size_bytes), "cannot copy a view on the GPU");
    oph_status status = scatter ? copy_run(use, between, dense, true, err) : OPH_OK;
    status = status ?: copy_view(use, walk, strided, between, dense.size_bytes, scatter, err);
    status = status ?: scatter ? OPH_OK : copy_run(use, between, dense, false, err);
    status = oph_gpu_finish(use, status, err);
    oph_cu.memory_free(between);
    return status;
}

oph_status oph_gpu_copy(struct oph_gpu_use *use, const oph_tensor *tensor, struct oph_dense dense,
                        bool scatter, oph_error *err)
{
    OPH_ON_GPU(use->gpu);
    oph_cu_pointer data = (uintptr_t)oph_layout_data(tensor);
    struct oph_walk walk = {.run_bytes = dense.size_bytes};
    if (oph_dtype_is_plain(tensor->dtype))
        oph_layout_walk(tensor, dense.is_fortran, &walk);
    if (walk.run_bytes == dense.size_bytes)
        return copy_run(use, data, dense, scatter, err);
    return dense.is_on_gpu
               ? copy_view(use, &walk, data, (uintptr_t)dense.data, dense.size_bytes, scatter, err)
               : copy_view_of_host(use, &walk, data, dense, scatter, err);
}

oph_status oph_gpu_finish(struct oph_gpu_use *use, oph_status status, oph_error *err)
{
    OPH_ON_GPU(use->gpu);
    oph_cu_result result = oph_cu.stream_wait(use->stream);
    return status ?: oph_cu_check(result, "a copy on the GPU failed", err);
}
