/* Gathers a plugin's files, and checks its manifest. */
#include "draft.h"

#include "../contract.h"

#include <assert.h>
#include <yaml.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

void oph_draft_add_line(struct oph_draft *draft, const struct oph_yaml *origin, const char *line)
{
    OPH_WORDS_ADD(&draft->lines, line, "\n");
    draft->manifest_bytes += strlen(line) + 1;
    *OPH_APPEND(draft->origins, draft->n_origins) = origin->line;
}

oph_status oph_draft_check_size(const struct oph_draft *draft, oph_error *err)
{
    if (draft->manifest_bytes <= OPH_MAX_MANIFEST_BYTES)
        return OPH_OK;
    return oph_error_set(err, OPH_BUILD_ERROR,
                         "%s:%zu: the manifest would be over its limit of %zu bytes; import fewer "
                         "ops at a time",
                         draft->file, draft->origins[draft->n_origins - 1], OPH_MAX_MANIFEST_BYTES);
}

struct oph_words *oph_draft_source(struct oph_draft *draft, const char *name)
{
    for (size_t i = 0; i < draft->n_sources; i++)
        if (oph_streq(draft->sources[i].name, name))
            return &draft->sources[i].pieces;
    struct oph_draft_file *source = OPH_APPEND(draft->sources, draft->n_sources);
    source->name = name;
    return &source->pieces;
}

void oph_draft_add_note(struct oph_draft *draft, const struct oph_yaml *origin, const char *op,
                        const char *message)
{
    *OPH_APPEND(draft->notes, draft->n_notes) = (struct oph_draft_note){origin->line, op, message};
}

void oph_draft_note_keys(struct oph_draft *draft, const char *op, const struct oph_yaml *map,
                         const char *used)
{
    const struct oph_yaml *first = NULL;
    struct oph_words keys = {0};
    for (size_t i = 0; i < map->count; i++) {
        const struct oph_yaml *key = map->entries[i].key;
        if (!oph_text_is_among(key->text, used)) {
            first = first ?: key;
            oph_words_add(&keys, key->text);
        }
    }
    if (first)
        oph_draft_note(draft, first, op, "left out %s", oph_words_join(&keys, ", "));
}

static const char *in_quotes(const char *text)
{
    size_t length = strlen(text), room = 4 * length + 16, written = 0;
    char *quoted = oph_pool_alloc(room + 1);
    yaml_emitter_t emitter;
    yaml_document_t document;
    bool done = yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_string(&emitter, (unsigned char *)quoted, room, &written);
    yaml_emitter_set_width(&emitter, -1);
    done = done && yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1) &&
           yaml_document_add_scalar(&document, NULL, (const yaml_char_t *)text, (int)length,
                                    YAML_DOUBLE_QUOTED_SCALAR_STYLE) &&
           yaml_emitter_dump(&emitter, &document);
    assert(done);
    yaml_emitter_delete(&emitter);
    strrchr(quoted, '"')[1] = '\0';
    return quoted;
}

const char *oph_draft_scalar(const char *text, bool in_brackets)
{
    size_t length = strlen(text);
    const char *harmless =
        in_brackets ? LETTERS "0123456789 .=+-" : LETTERS "0123456789 .=+-[],*\"'";
    bool plain = length && strchr(LETTERS, text[0]) && text[length - 1] != ' ' &&
                 strspn(text, harmless) == length &&
                 !oph_text_is_among(text, "null Null NULL true True TRUE false False FALSE");
    return plain ? text : in_quotes(text);
}

/* The message starts with ":LINE: ", a line of the manifest that nobody has seen. */
static oph_status blame_description(const struct oph_draft *draft, const oph_error *failure,
                                    oph_error *err)
{
    char *cause;
    size_t line = strtoul(failure->message + 1, &cause, 10);
    bool placed = failure->message[0] == ':' && line && line <= draft->n_origins;
    return oph_error_set(err, OPH_BUILD_ERROR, "%s:%zu%s%s", draft->file,
                         placed ? draft->origins[line - 1] : 1, placed ? "" : ": ",
                         placed ? cause : failure->message);
}

oph_status oph_draft_check(struct oph_draft *draft, oph_error *err)
{
    OPH_TRY(oph_draft_check_size(draft, err));
    struct oph_bytes text = {oph_words_join(&draft->lines, ""), draft->manifest_bytes};
    oph_error failure;
    if (oph_manifest_parse("", text, NULL, &draft->manifest, &failure) != OPH_OK)
        return blame_description(draft, &failure, err);
    return OPH_OK;
}

static void put_file(struct oph_writer *reply, const char *name, const struct oph_words *pieces)
{
    oph_put_map(reply, NULL);
    oph_put_str(reply, "name", name);
    oph_put_str(reply, "text", oph_words_join(pieces, ""));
    oph_put_end(reply);
}

static int compare_notes(const void *left, const void *right)
{
    const struct oph_draft_note *a = left, *b = right;
    return (a->line > b->line) - (a->line < b->line) ?: strcmp(a->message, b->message);
}

static void put_notes(struct oph_writer *reply, struct oph_draft *draft)
{
    if (draft->n_notes)
        qsort(draft->notes, draft->n_notes, sizeof *draft->notes, compare_notes);
    oph_put_array(reply, "notes");
    for (size_t i = 0; i < draft->n_notes; i++) {
        oph_put_map(reply, NULL);
        oph_put_int(reply, "line", (int64_t)draft->notes[i].line);
        oph_put_str(reply, "op", draft->notes[i].op);
        oph_put_str(reply, "message", draft->notes[i].message);
        oph_put_end(reply);
    }
    oph_put_end(reply);
}

void oph_draft_put(struct oph_draft *draft, struct oph_writer *reply)
{
    oph_put_array(reply, "ops");
    for (size_t i = 0; i < draft->manifest.n_ops; i++)
        oph_put_str(reply, NULL, draft->manifest.ops[i].schema->name);
    oph_put_end(reply);
    oph_put_array(reply, "files");
    for (size_t i = 0; i < draft->n_sources; i++)
        put_file(reply, draft->sources[i].name, &draft->sources[i].pieces);
    put_file(reply, OPH_MANIFEST_NAME, &draft->lines);
    oph_put_end(reply);
    put_notes(reply, draft);
}
