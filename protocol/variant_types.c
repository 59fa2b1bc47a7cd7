/* The dtypes and ranks that a variant of a typed op is built for. */
#include "protocol/tensor_type.h"

#define ABSENT "none"

char *oph_input_types_write(const struct oph_input_type *types, size_t count, char *out_text)
{
    char *end = stpcpy(out_text, "");
    for (size_t i = 0; i < count; i++) {
        const char *dtype = oph_dtype_name(oph_dtype_numbered(types[i].dtype));
        end = stpcpy(end, i ? "," : "");
        end += types[i].rank == OPH_NO_RANK
                   ? sprintf(end, ABSENT)
                   : sprintf(end, "%s%s%dd", dtype ?: "", dtype ? ":" : "", types[i].rank);
    }
    return end;
}

/* type = "none" | [DTYPE ":"] RANK "d" */
static bool parse_type(const char *text, size_t length, struct oph_input_type *out_type)
{
    char word[OPH_MAX_NAME], spelt[OPH_MAX_NAME];
    if (length >= sizeof word)
        return false;
    *(char *)mempcpy(word, text, length) = '\0';
    *out_type = (struct oph_input_type){.rank = OPH_NO_RANK};
    if (oph_streq(word, ABSENT))
        return true;
    char *colon = strchr(word, ':');
    if (colon) {
        oph_dtype dtype;
        *colon = '\0';
        if (!oph_dtype_parse(word, &dtype) || !oph_dtype_is_plain(dtype))
            return false;
        out_type->dtype = (uint8_t)oph_dtype_number(dtype);
    }
    unsigned long rank = strtoul(colon ? colon + 1 : word, NULL, 10);
    out_type->rank = (int8_t)OPH_MIN(rank, OPH_MAX_RANK);
    return oph_input_types_write(out_type, 1, spelt) == spelt + length &&
           memcmp(spelt, text, length) == 0;
}

int oph_input_types_parse(const char *text, struct oph_input_type out_types[OPH_MAX_TENSORS])
{
    if (!*text)
        return 0;
    for (int count = 0; count < OPH_MAX_TENSORS; text++) {
        size_t length = strcspn(text, ",");
        if (!parse_type(text, length, &out_types[count++]))
            return -1;
        text += length;
        if (!*text)
            return count;
    }
    return -1;
}

oph_status oph_schema_make_sample(struct oph_schema *schema, oph_error *err)
{
    for (size_t i = 0; i < schema->n_inputs; i++) {
        if (schema->tensors[i].list)
            return oph_refuse(err,
                              "the items of the list \"%s\" may differ in rank, so the op cannot "
                              "be built for each set of types",
                              schema->tensors[i].name);
        /* One dimension for each run, so that inputs which share one agree. */
        schema->sample[i] = (struct oph_input_type){
            oph_schema_call_brings_dtype(schema, i) ? (uint8_t)oph_dtype_number(OPH_FLOAT32) : 0,
            (int8_t)OPH_MIN(schema->types[i].n_items, OPH_MAX_RANK)};
    }
    return OPH_OK;
}

static oph_status check_type(const struct oph_schema *schema, size_t index,
                             struct oph_input_type given, oph_error *err)
{
    const struct oph_schema_tensor *input = &schema->tensors[index];
    const struct oph_tensor_type *type = &schema->types[index];
    if (given.rank == OPH_NO_RANK)
        return input->optional ? OPH_OK
                               : oph_refuse(err, "input \"%s\" is missing, expected %s",
                                            input->name, input->type);
    if ((uint32_t)given.rank - type->min_rank > type->max_spare)
        return oph_refuse(err, "input \"%s\" has rank %d, expected %s%u for %s", input->name,
                          given.rank, type->max_spare ? "at least " : "", type->min_rank,
                          input->type);
    if (!given.dtype == oph_schema_call_brings_dtype(schema, index))
        return oph_refuse(err, "the variant's dtype for input \"%s\" does not fit %s", input->name,
                          input->type);
    return OPH_OK;
}

oph_status oph_variant_check_types(const struct oph_schema *schema,
                                   const struct oph_variant *variant, oph_error *err)
{
    for (size_t i = 0; i < variant->n_types; i++)
        OPH_TRY(check_type(schema, i, variant->types[i], err));
    return OPH_OK;
}

oph_dtype oph_variant_dtype(const struct oph_schema *schema, const struct oph_variant *variant,
                            size_t index)
{
    int source = oph_schema_dtype_source(schema, index);
    size_t input = source < 0 ? index : (size_t)source;
    return input < variant->n_types && variant->types[input].dtype
               ? oph_dtype_numbered(variant->types[input].dtype)
               : oph_schema_dtype(schema, variant->combination, index);
}
