/* Declares the functions of a plugin's ops that have the native form. */
#include "c_header.h"

#include "prototype.h"

#include <ctype.h>

#define COLUMNS 99 /* and the semicolon */

static const char opening[] = "#ifndef %1$s\n"
                              "#define %1$s\n\n"
                              "#ifndef OPH_PLUGIN\n"
                              "#define OPH_PLUGIN\n"
                              "#endif\n"
                              "#include <ophost/op.h>\n\n"
                              "#ifdef __cplusplus\n"
                              "extern \"C\" {\n"
                              "#endif\n"
                              "#pragma GCC visibility push(default)";
static const char closing[] = "\n#pragma GCC visibility pop\n"
                              "#ifdef __cplusplus\n"
                              "}\n"
                              "#endif\n\n"
                              "#endif\n";

struct header {
    struct oph_words lines;
    struct oph_prototype *declared;
    size_t n_declared;
};

static bool is_control(const unsigned char *c)
{
    return *c < ' ' || *c == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0);
}

/* Parts each pair that would end or start a comment, or start a trigraph. */
static const char *comment(const char *text)
{
    char *body = oph_pool_alloc(4 * strlen(text) + 1), *out = body;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '\n') {
            out = stpcpy(out, c[1] ? "\n * " : "");
        } else if (is_control(c)) {
            c += *c == 0xc2;
            *out++ = ' ';
        } else {
            *out++ = (char)*c;
            if (oph_text_is_among((const char[]){(char)c[0], (char)c[1], '\0'}, "*/ /* ??"))
                *out++ = ' ';
        }
    }
    return oph_pool_format("\n/* %s */", body);
}

static const char *guard_of(const char *plugin)
{
    char *guard = oph_text_in_capitals(oph_pool_format("OPHOST_PLUGIN_%s_H", plugin));
    for (char *c = guard; *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '_';
    return guard;
}

static oph_status declare(struct header *header, struct oph_prototype prototype, oph_error *err)
{
    for (size_t i = 0; i < header->n_declared; i++) {
        const struct oph_prototype *other = &header->declared[i];
        if (oph_streq(other->name, prototype.name) &&
            !oph_streq(oph_prototype_text(other, OPH_PROTOTYPE_BARE, SIZE_MAX),
                       oph_prototype_text(&prototype, OPH_PROTOTYPE_BARE, SIZE_MAX)))
            return oph_yaml_fail(prototype.place, err,
                                 "one library cannot define \"%s\" both as it is here and as it is "
                                 "on line %zu",
                                 prototype.name, other->place->line);
    }
    *OPH_APPEND(header->declared, header->n_declared) = prototype;
    oph_words_add(
        &header->lines,
        oph_pool_format("%s;", oph_prototype_text(&prototype, OPH_PROTOTYPE_COMMENTED, COLUMNS)));
    return OPH_OK;
}

static oph_status declare_op(struct header *header, const struct oph_manifest_op *op,
                             oph_error *err)
{
    OPH_TRY(oph_manifest_check_c_names(op, err));
    const char *doc = op->schema->doc;
    struct oph_words functions = oph_manifest_functions(op);
    oph_words_add(
        &header->lines,
        comment(oph_pool_format("%s%s%s%s", op->schema->name,
                                op->kind == OPH_DEVICE_CPU
                                    ? ""
                                    : oph_pool_format(" on %s", oph_device_kind_name(op->kind)),
                                *doc ? ": " : "", doc)));
    for (size_t i = 0; i < functions.count; i++) {
        if (oph_manifest_is_native(op))
            OPH_TRY(declare(header, oph_prototype_of_function(op, functions.items[i]), err));
        else
            oph_words_add(&header->lines,
                          oph_pool_format("/* %s has the form that \"%s\" gives it. */",
                                          functions.items[i],
                                          op->convention.args ? "args" : "abi"));
    }
    for (enum oph_hook hook = 0; hook < OPH_HOOK_COUNT; hook++)
        if (op->hooks[hook])
            OPH_TRY(declare(header, oph_prototype_of_hook(op, hook), err));
    return OPH_OK;
}

oph_status oph_c_header(const struct oph_manifest *manifest, const char *plugin,
                        const char **out_text, oph_error *err)
{
    OPH_TRY(oph_manifest_refuse_built(manifest, err));
    struct header header = {0};
    oph_words_add(&header.lines, oph_pool_format(opening, guard_of(plugin)));
    for (size_t i = 0; i < manifest->n_forms; i++)
        OPH_TRY(declare_op(&header, manifest->forms[i], err));
    for (size_t i = 0; i < manifest->n_ops; i++)
        if (manifest->ops[i].kernel)
            oph_words_add(
                &header.lines,
                comment(oph_pool_format(
                    "%s is a kernel, which ophost compiles itself, so it has no prototype.",
                    manifest->ops[i].schema->name)));
    oph_words_add(&header.lines, closing);
    *out_text = oph_words_join(&header.lines, "\n");
    return OPH_OK;
}
