/* Writes an op's function and hooks. Only names that were checked go into them. */
#include "skeleton.h"

#include "../prototype.h"
#include "c_names.h"

#define COLUMNS 100

static const char heading[] =
    "/* This file is compiled for each row of `signatures` in ophost.yaml. For a tensor x, "
    "DTYPE_X\n"
    " * is its element type, and #if can compare ORIG_DTYPE_X and FORMAT_X with constants such as\n"
    " * DT_FLOAT16 and FORMAT_NCHW. An optional tensor that is absent is NULL. */\n"
    "#include <ophost/op.h>\n";

static const char *source_of(const struct oph_manifest_op *op)
{
    return op->sources->entries[0].value->text;
}

/* Without a source to name, the function succeeds. */
static void write_function(struct oph_words *text, const char *comment,
                           struct oph_prototype prototype, const char *source)
{
    struct oph_words taken = {0};
    for (size_t i = 0; i < prototype.n_parameters; i++)
        prototype.parameters[i].name = oph_c_parameter(prototype.parameters[i].name, &taken);
    const char *result =
        source ? oph_pool_format("oph_fail(ctx, \"%s is not implemented: fill it in, in %s\")",
                                 prototype.name, source)
               : "0";
    OPH_WORDS_ADD(text, "\n/* ", comment, " */\n",
                  oph_prototype_text(&prototype, OPH_PROTOTYPE_NAMED, COLUMNS), "\n{\n    return ",
                  result, ";\n}\n");
}

static void write_op(struct oph_words *text, const struct oph_manifest_op *op)
{
    if (op->hooks[OPH_HOOK_CHECK])
        write_function(text, "Runs before each call, and may refuse it with oph_invalid.",
                       oph_prototype_of_hook(op, OPH_HOOK_CHECK), NULL);
    if (op->hooks[OPH_HOOK_INFER])
        write_function(text, "Sets the outputs' shapes. Only inputs with `values` have data.",
                       oph_prototype_of_hook(op, OPH_HOOK_INFER), source_of(op));
    write_function(text, "Computes the outputs, and returns 0.",
                   oph_prototype_of_function(op, oph_manifest_function(op, 0)), source_of(op));
}

void oph_draft_add_skeletons(struct oph_draft *draft)
{
    const struct oph_manifest *manifest = &draft->manifest;
    for (size_t i = 0; i < manifest->n_ops; i++) {
        const struct oph_manifest_op *op = &manifest->ops[i];
        size_t n_users = 0;
        for (size_t k = 0; k < manifest->n_ops; k++)
            n_users += oph_streq(source_of(op), source_of(&manifest->ops[k]));
        struct oph_words *text = oph_draft_source(draft, source_of(op));
        if (!text->count)
            oph_words_add(text, heading);
        /* Another op's build lacks this one's macros. */
        if (n_users > 1)
            OPH_WORDS_ADD(text, "\n#ifdef OPH_OP_", oph_text_in_capitals(op->schema->name), "\n");
        write_op(text, op);
        if (n_users > 1)
            oph_words_add(text, "\n#endif\n");
    }
}
