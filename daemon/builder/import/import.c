/* Tells the formats apart. */
#include "import.h"

#include "ascend.h"
#include "daemon/sandbox/sandbox.h"
#include "sima.h"
#include "trees.h"

#define SPACE " \t\r\n"

/* A section of an .ini file starts with a bracket too. */
static bool is_json(const char *file, const char *text)
{
    text += strspn(text, SPACE);
    return oph_text_ends_with(file, ".json") || text[0] == '{' ||
           (text[0] == '[' && text[1 + strspn(text + 1, SPACE)] == '{');
}

static oph_status convert(struct oph_draft *draft, const char *file, struct oph_bytes text,
                          const char **out_format, oph_error *err)
{
    const struct oph_yaml *root;
    if (!is_json(file, text.data)) {
        *out_format = "Ascend .ini";
        OPH_TRY(oph_tree_of_ini(file, text, &root, err));
        return oph_ascend_import(draft, root, oph_ascend_read_section, err);
    }
    OPH_TRY(oph_tree_of_json(file, text, &root, err));
    if (oph_yaml_get(root, "func_name") || oph_yaml_get(root, "code")) {
        *out_format = "SiMa JSON";
        return oph_sima_import(draft, root, err);
    }
    *out_format = "msopgen JSON";
    if (root->kind == OPH_YAML_LIST)
        return oph_ascend_import(draft, root, oph_ascend_read_msopgen, err);
    if (!oph_yaml_get(root, "op"))
        return oph_yaml_fail(root, err,
                             "this is neither msopgen JSON, a list of objects with \"op\", nor "
                             "SiMa JSON, an object with \"code\" and \"func_name\"");
    struct oph_yaml *list = oph_yaml_new(root, OPH_YAML_LIST);
    oph_yaml_add(list, NULL, root);
    return oph_ascend_import(draft, list, oph_ascend_read_msopgen, err);
}

oph_status oph_import_text(const char *file, struct oph_bytes text, struct oph_writer *reply,
                           oph_error *err)
{
    const char *nul = memchr(text.data, '\0', text.size);
    if (nul)
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "%s:%zu: there is a NUL byte; a description is text in UTF-8", file,
                             oph_yaml_line_at(text, (size_t)(nul - text.data)));
    if (oph_text_after(text.data, "\xef\xbb\xbf"))
        text = (struct oph_bytes){text.data + 3, text.size - 3};

    struct oph_draft draft = {.file = file};
    const char *format;
    OPH_TRY(convert(&draft, file, text, &format, err));
    oph_draft_put(&draft, reply);
    oph_put_str(reply, "format", format);
    return OPH_OK;
}

oph_status oph_import_run(const msgpack_object *request, int fd, struct oph_writer *reply,
                          oph_error *err)
{
    const char *file = oph_get_str(request, "name") ?: "description";
    struct oph_bytes text;
    OPH_TRY(oph_sandbox_enter(&(struct oph_rights){.role = OPH_ROLE_BUILDER}, err));
    OPH_TRY(oph_disk_read_fd(fd, file, OPH_MAX_DESCRIPTION_BYTES, &text, err));
    return oph_import_text(file, text, reply, err);
}
