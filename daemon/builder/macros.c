/* Names each tensor's dtype and format, the mode, and the extents or ranks that a variant has. */
#include "macros.h"

#include <inttypes.h>

/* These have a constant in every op, so that a source may ask about one that its op lacks. */
#define COMMON_FORMATS                                                                             \
    "ND NCHW NHWC HWCN CHWN NCL NLC NCDHW NDHWC DHWCN NC1HWC0 NDC1HWC0 FRACTAL_Z FRACTAL_NZ"

#define DEFINE(flags, ...) oph_words_add(flags, oph_pool_format("-D" __VA_ARGS__))

static struct oph_words known_formats(const struct oph_schema *schema)
{
    struct oph_words formats = {0};
    oph_words_split(&formats, COMMON_FORMATS);
    for (size_t i = 0; i < schema->n_formats; i++)
        oph_words_add_new(&formats, schema->formats[i]);
    return formats;
}

/* Each NAME that a tensor has in macros. None that another tensor has is made up for it. */
static struct oph_words names_of(const struct oph_schema *schema, size_t index,
                                 struct oph_words *taken)
{
    const struct oph_schema_tensor *tensor = &schema->tensors[index];
    struct oph_words names = {0};
    oph_words_add(&names, oph_text_in_capitals(tensor->name));
    const char *stems[] = {tensor->name, tensor->inplace};
    for (size_t i = 0; tensor->inplace && i < OPH_COUNT(stems); i++) {
        const char *name = oph_pool_format("%s_REF", oph_text_in_capitals(stems[i]));
        if (!oph_words_has(taken, name)) {
            oph_words_add(taken, name);
            oph_words_add(&names, name);
        }
    }
    return names;
}

/* C++ makes a value with DTYPE_X(0), which takes only a type of one word. */
static const char *element_type(const struct oph_dtype_info *info, enum oph_language language)
{
    oph_dtype dtype = info->dtype;
    if (language >= OPH_LANGUAGE_CUDA && dtype.code == OPH_CODE_COMPLEX)
        return dtype.bits == 64 ? "float2" : "double2";
    if (language == OPH_LANGUAGE_OPENCL && dtype.code == OPH_CODE_FLOAT && dtype.bits == 16)
        return "half";
    if (language == OPH_LANGUAGE_OPENCL && (dtype.code > OPH_CODE_FLOAT || dtype.bits < 8))
        return dtype.bits == 16 ? "ushort" : "uchar";
    bool wraps = language == OPH_LANGUAGE_CXX && strchr(info->c_type, ' ');
    return wraps ? oph_pool_format("__typeof__(%s)", info->c_type) : info->c_type;
}

static void define_tensors(struct oph_words *flags, const struct oph_schema *schema,
                           const struct oph_variant *variant, enum oph_language language)
{
    struct oph_words formats = known_formats(schema), taken = {0};
    /* From 1, since #if takes an unknown name for 0. */
    for (size_t i = 0; i < formats.count; i++)
        DEFINE(flags, "FORMAT_%s=%zu", formats.items[i], i + 1);
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++)
        oph_words_add(&taken, oph_text_in_capitals(schema->tensors[i].name));
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        const struct oph_dtype_info *info = oph_dtype_find(oph_variant_dtype(schema, variant, i));
        struct oph_words names = names_of(schema, i, &taken);
        for (size_t k = 0; k < names.count; k++) {
            const char *name = names.items[k];
            if (info) {
                DEFINE(flags, "DTYPE_%s=%s", name, element_type(info, language));
                DEFINE(flags, "ORIG_DTYPE_%s=%s", name, info->constant);
            }
            if (!oph_words_has(&formats, name))
                DEFINE(flags, "FORMAT_%s=FORMAT_%s", name,
                       oph_schema_format(schema, variant->combination, i));
        }
    }
}

struct oph_words oph_macros(const struct oph_schema *schema, const struct oph_variant *variant,
                            enum oph_language language)
{
    struct oph_words flags = {0};
    DEFINE(&flags, "OPH_PLUGIN");
    DEFINE(&flags, "OPH_OP_%s", oph_text_in_capitals(schema->name));
    DEFINE(&flags, "OPH_FOR_%s",
           oph_text_in_capitals(oph_device_kind_name(oph_device_kind(variant->device))));
    for (size_t i = 0; i < oph_dtype_count; i++)
        DEFINE(&flags, "%s=%zu", oph_dtypes[i].constant, i);
    define_tensors(&flags, schema, variant, language);
    DEFINE(&flags, "%s", variant->precise ? "HIGH_PRECISION" : "HIGH_PERFORMANCE");
    DEFINE(&flags, "DETERMINISTIC_MODE=%d", variant->deterministic);
    const char *name;
    for (size_t i = 0; (name = oph_schema_specialized(schema, i)); i++)
        DEFINE(&flags, "DIM_%s=%" PRId64, oph_text_in_capitals(name), variant->extents[i]);
    for (size_t i = 0; i < variant->n_types; i++)
        if (variant->types[i].rank != OPH_NO_RANK)
            DEFINE(&flags, "RANK_%s=%d", oph_text_in_capitals(schema->tensors[i].name),
                   variant->types[i].rank);
    return flags;
}
