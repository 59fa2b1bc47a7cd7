/* Names in generated code: the user's own, kept apart from each other and from C's. */
#include "emitter.h"

#include <search.h>

struct usage {
    const char *stem;
    int count;
};

static int compare_usages(const void *a, const void *b)
{
    return strcmp(((const struct usage *)a)->stem, ((const struct usage *)b)->stem);
}

/* Macros are in capitals, or start with an underscore. */
const char *oph_unique_name(struct oph_emitter *emitter, const char *name)
{
    char *stem = oph_pool_format("%s%s", *name == '_' ? "v" : "", name);
    for (char *c = stem; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    struct usage *fresh = oph_pool_alloc(sizeof *fresh);
    fresh->stem = stem;
    struct usage **found = tsearch(fresh, &emitter->names, compare_usages);
    if (!found)
        abort();
    return (*found)->count++ ? oph_pool_format("%s_%d", stem, (*found)->count)
                             : oph_pool_format("%s_", stem);
}

static void keep(__attribute__((unused)) void *usage)
{
}

void oph_forget_names(struct oph_emitter *emitter)
{
    tdestroy(oph_steal(&emitter->names), keep);
}

const char *oph_var_name(struct oph_emitter *emitter, struct oph_var *var)
{
    return var->c_name = var->c_name ?: oph_unique_name(emitter, var->name);
}

const char *oph_array_name(struct oph_emitter *emitter, struct oph_array *array)
{
    return array->c_name = array->c_name ?: oph_unique_name(emitter, array->name);
}

const char *oph_value_type(enum oph_type type)
{
    static const char *const names[] = {"bool", "i8",  "i16", "i32", "i64", "u8",
                                        "u16",  "u32", "u64", "f32", "f32", "f64"};
    return names[type];
}

const char *oph_element_type(enum oph_type type)
{
    if (oph_type_is_opaque(type))
        return "void";
    return oph_value_type(type == OPH_T_BOOL ? OPH_T_U8 : type == OPH_T_F16 ? OPH_T_U16 : type);
}
