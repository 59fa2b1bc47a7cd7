/* Any text is refused, or else compiles for every device. */
#include "daemon/compiler/graph.h"
#include "daemon/pool/pool.h"
#include "fuzz.h"

static const char kernels_text[] = "@kernel\n"
                                   "def map(a, b, k=2):\n"
                                   "    y = output_tensor(a.shape, a.dtype)\n"
                                   "    for g in grid(a.shape):\n"
                                   "        if a[g] > g[0]:\n"
                                   "            y[g] = exp(a[g]) * b[g[-1]] / k\n"
                                   "    return y\n"
                                   "@kernel\n"
                                   "def scan(a):\n"
                                   "    for i in range(1, len(a)):\n"
                                   "        a[i] += a[i - 1]\n"
                                   "    return a\n";

static void free_schema(void *schema)
{
    oph_schema_free(schema);
}

static struct oph_graph_use use_of(const struct oph_kernel *kernel, const char *name,
                                   bool is_inlined)
{
    struct oph_schema *schema;
    MUST_HOLD(oph_schema_new(name, "", &schema, NULL) == OPH_OK);
    oph_pool_adopt(schema, free_schema);
    for (size_t i = 0; i < kernel->n_attrs; i++)
        MUST_HOLD(oph_schema_add_attr(schema, kernel->attrs[i].name, kernel->attrs[i].declaration,
                                      NULL) == OPH_OK);
    for (size_t i = 0; i < kernel->n_inputs + kernel->n_outputs; i++)
        MUST_HOLD((i < kernel->n_inputs ? oph_schema_add_input : oph_schema_add_output)(
                      schema, &kernel->tensors[i], NULL) == OPH_OK);
    return (struct oph_graph_use){"1", schema, true, is_inlined ? kernel : NULL};
}

/* It decides a size, changes an input of any dtype, and may keep a state. */
static struct oph_graph_use late_use(const char *name, bool is_stateful)
{
    const struct oph_kernel op = {
        .n_inputs = 2,
        .n_outputs = 1,
        .tensors = (struct oph_schema_tensor[]){
            {"x", .type = "float32[N]"},
            {"changed", .type = "any[*]", .optional = true, .mutable = true, .fortran = true},
            {"y", .type = "float32[K <= N]"}}};
    struct oph_graph_use use = use_of(&op, name, false);
    if (is_stateful)
        MUST_HOLD(oph_schema_add_trait((struct oph_schema *)use.schema, OPH_IS_STATEFUL, NULL) ==
                  OPH_OK);
    return use;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct oph_kernel *kernels;
    oph_error err;
    MUST_HOLD(
        oph_kernels_read(&(struct oph_kernel_source){"k.py", 1, kernels_text, strlen(kernels_text)},
                         1, &kernels, &(size_t){0}, &err) == OPH_OK);
    struct oph_graph_use uses[] = {use_of(&kernels[0], "map", true),
                                   use_of(&kernels[1], "scan", true),
                                   use_of(&kernels[0], "c_map", false),
                                   use_of(&kernels[1], "c_scan", false),
                                   late_use("some", false),
                                   late_use("kept", true)};
    struct oph_graph_source source = {"g", oph_pool_copy((const char *)data, size), uses,
                                      OPH_COUNT(uses)};
    oph_graph_needs(source.text);
    if (oph_graph_read(&source, &(struct oph_graph_summary){0}, &err) == OPH_OK)
        MUST_HOLD(oph_graph_generate(&source, 1 << size % 3, size & 4, &(struct oph_generated){0},
                                     &err) == OPH_OK);
    oph_pool_release(NULL);
    return 0;
}
