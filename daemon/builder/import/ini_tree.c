/* Feeds inih line by line, since it tells its handler neither lines nor whole section names. */
#include "trees.h"

#include <ini.h>
#include <jansson.h>

#define MAX_SECTIONS 1024
#define MAX_KEYS 2048 /* of one section */

struct reader {
    const char *rest;
    struct oph_yaml here;
    struct oph_yaml *root, *section;
    oph_status status;
    oph_error *err;
};

static oph_status make_text(const struct reader *reader, const char *text, size_t length,
                            const struct oph_yaml **out_node)
{
    json_auto_t *checked = json_stringn(text, length);
    *out_node = oph_yaml_new_text(&reader->here, oph_pool_copy(text, length));
    return checked ? OPH_OK : oph_yaml_fail(*out_node, reader->err, "the line is not UTF-8");
}

static oph_status open_section(struct reader *reader, const char *name, const char *end)
{
    const char *after = end + 1 + strspn(end + 1, " \t");
    if (!strchr(";#", *after))
        return oph_yaml_fail(&reader->here, reader->err, "\"%.200s\" follows the op's name", after);
    while (end > name && strchr(" \t", end[-1]))
        end--;
    const struct oph_yaml *key;
    OPH_TRY(make_text(reader, name, (size_t)(end - name), &key));
    if (reader->root->count == MAX_SECTIONS)
        return oph_yaml_fail(key, reader->err, "there are more than %d ops", MAX_SECTIONS);
    reader->section = oph_yaml_new(key, OPH_YAML_MAP);
    oph_yaml_add(reader->root, key->text, reader->section);
    return OPH_OK;
}

/* The buffer can hold the whole file. */
static char *read_line(char *line, int size, void *stream)
{
    struct reader *reader = stream;
    size_t length = strcspn(reader->rest, "\r\n");
    if (!*reader->rest || reader->status != OPH_OK || length >= (size_t)size)
        return NULL;
    *(char *)mempcpy(line, reader->rest, length) = '\0';
    reader->rest += length;
    reader->rest += *reader->rest == '\r';
    reader->rest += *reader->rest == '\n';
    reader->here.line++;

    const char *start = line + strspn(line, " \t\v\f"), *end = strchr(start, ']');
    if (*start == '[' && end)
        reader->status = open_section(reader, start + 1 + strspn(start + 1, " \t"), end);
    return line;
}

static oph_status add_key(struct reader *reader, const char *name, const char *text)
{
    const struct oph_yaml *key, *value, *first = oph_yaml_get(reader->section, name);
    OPH_TRY(make_text(reader, name, strlen(name), &key));
    OPH_TRY(make_text(reader, text, strlen(text), &value));
    if (!reader->section)
        return oph_yaml_fail(key, reader->err, "\"%.200s\" comes before any [OpName]", name);
    if (first && !oph_streq(first->text, text))
        return oph_yaml_fail(key, reader->err, "\"%.200s\" has another value on line %zu", name,
                             first->line);
    if (reader->section->count == MAX_KEYS)
        return oph_yaml_fail(key, reader->err, "an op has more than %d keys", MAX_KEYS);
    if (!first)
        oph_yaml_add(reader->section, key->text, value);
    return OPH_OK;
}

static int take_key(void *user, const char *section, const char *name, const char *value)
{
    (void)section;
    struct reader *reader = user;
    reader->status = add_key(reader, name, value);
    return 1;
}

oph_status oph_tree_of_ini(const char *file, struct oph_bytes text,
                           const struct oph_yaml **out_root, oph_error *err)
{
    ini_allow_multiline = false; /* or an indented key would continue the line before */
    ini_allow_bom = false;
    ini_stop_on_first_error = true;
    ini_use_stack = false;
    ini_max_line = ini_initial_alloc = (int)text.size + 3;

    struct reader reader = {text.data, {.file = file}, .err = err};
    reader.root = oph_yaml_new(&(struct oph_yaml){.file = file, .line = 1}, OPH_YAML_MAP);
    int bad_line = ini_parse_stream(read_line, &reader, take_key, &reader);
    if (bad_line < 0)
        return oph_error_no_memory(err);
    if (bad_line)
        return oph_yaml_fail(&reader.here, err,
                             "expected [OpName], group.field=value or a comment after \";\"");
    *out_root = reader.root;
    return reader.status;
}
