/* Sorts a command line's words into an op's attributes and the files of its inputs. */
#include "call.h"

#define ABSENT "-"
#define UNNAMED SIZE_MAX

struct sorting {
    size_t count, n_unnamed;
    struct {
        const char *path;
        size_t input;
    } words[OPH_MAX_CALL_TENSORS];
    bool is_named[OPH_MAX_TENSORS];
};

static const json_t *find_item(const struct oph_cli_call *call, const char *list, const char *name,
                               size_t *out_index)
{
    OPH_JSON_EACH (item, call->schema, list) {
        *out_index = item_index;
        if (oph_streq(oph_json_text(item, "name"), name))
            return item;
    }
    return NULL;
}

static oph_status add_file(struct sorting *sorting, const char *path, size_t input, oph_error *err)
{
    if (sorting->count == OPH_MAX_CALL_TENSORS)
        return oph_over_limit(err, "a call has at most %d tensors", OPH_MAX_CALL_TENSORS);
    sorting->words[sorting->count].path = path;
    sorting->words[sorting->count++].input = input;
    if (input == UNNAMED)
        sorting->n_unnamed++;
    else
        sorting->is_named[input] = true;
    return OPH_OK;
}

static oph_status take_pair(struct oph_cli_call *call, struct sorting *sorting, const char *name,
                            const char *word, oph_error *err)
{
    size_t index;
    const char *text = strchr(word, '=') + 1;
    const char *type = oph_json_text(find_item(call, "attrs", name, &index), "type");
    if (!*type && access(word, F_OK) == 0)
        return oph_refuse(err, "the op has no attribute \"%s\"; for the file, write ./%s", name,
                          word);
    if (find_item(call, "outputs", name, &index))
        return oph_refuse(err, "\"%s\" is an output, not an attribute; give its file with -o",
                          name);
    const json_t *input = find_item(call, "inputs", name, &index);
    if (!input)
        return oph_add_attribute(call, name, type, text, err);
    if (sorting->is_named[index] && !oph_json_flag(input, "list"))
        return oph_refuse(err, "input \"%s\" is given twice", name);
    return add_file(sorting, text, index, err);
}

static oph_status take_word(struct oph_cli_call *call, struct sorting *sorting, const char *word,
                            oph_error *err)
{
    size_t length = strcspn(word, "=");
    char name[OPH_MAX_NAME];
    if (word[length] && length < sizeof name) {
        *(char *)mempcpy(name, word, length) = '\0';
        if (oph_name_check(name, NULL) == OPH_OK)
            return take_pair(call, sorting, name, word, err);
    }
    return add_file(sorting, word, UNNAMED, err);
}

/* A list takes the files that the inputs after it do not need, if it is clear how many they do. */
static oph_status measure_list(const struct oph_cli_call *call, const struct sorting *sorting,
                               size_t list, size_t *out_count, oph_error *err)
{
    size_t n_later = 0;
    for (size_t i = list + 1; i < call->n_inputs; i++) {
        const json_t *later = oph_schema_item(call, "inputs", i);
        if (sorting->is_named[i])
            continue;
        const char *name = oph_json_text(oph_schema_item(call, "inputs", list), "name");
        if (sorting->n_unnamed > 1 &&
            (oph_json_flag(later, "list") || oph_json_flag(later, "optional")))
            return oph_refuse(err,
                              "it is not clear where the list \"%s\" ends and \"%s\" begins; name "
                              "the list's files, as in %s=a.npy %s=b.npy",
                              name, oph_json_text(later, "name"), name, name);
        n_later++;
    }
    *out_count = sorting->n_unnamed > n_later ? sorting->n_unnamed - n_later : 1;
    return OPH_OK;
}

static oph_status deal_unnamed(const struct oph_cli_call *call, struct sorting *sorting,
                               oph_error *err)
{
    size_t next_input = 0, input = 0, n_wanted = 0;
    for (size_t i = 0; i < sorting->count; i++) {
        if (sorting->words[i].input != UNNAMED)
            continue;
        if (!n_wanted) {
            while (next_input < call->n_inputs && sorting->is_named[next_input])
                next_input++;
            if (next_input == call->n_inputs)
                return oph_refuse(err,
                                  "the op takes %zu input%s, so %s is one too many; an output "
                                  "needs -o, and an attribute is NAME=VALUE with no spaces",
                                  call->n_inputs, call->n_inputs == 1 ? "" : "s",
                                  sorting->words[i].path);
            input = next_input++;
            n_wanted = 1;
            if (oph_json_flag(oph_schema_item(call, "inputs", input), "list") &&
                !oph_streq(sorting->words[i].path, ABSENT))
                OPH_TRY(measure_list(call, sorting, input, &n_wanted, err));
        }
        sorting->words[i].input = input;
        sorting->n_unnamed--;
        n_wanted--;
    }
    return OPH_OK;
}

static oph_status gather_files(struct oph_cli_call *call, const struct sorting *sorting,
                               size_t index, oph_error *err)
{
    const json_t *input = oph_schema_item(call, "inputs", index);
    size_t end = call->first_file[index], n_absent = 0;
    for (size_t i = 0; i < sorting->count; i++) {
        if (sorting->words[i].input == index && oph_streq(sorting->words[i].path, ABSENT))
            n_absent++;
        else if (sorting->words[i].input == index)
            call->files[end++].path = sorting->words[i].path;
    }
    call->first_file[index + 1] = end;
    if (n_absent && oph_file_count(call, index))
        return oph_refuse(err, "- cannot leave out an item of the list \"%s\"",
                          oph_json_text(input, "name"));
    if (n_absent && !oph_json_flag(input, "optional"))
        return oph_refuse(err,
                          "input \"%s\" is not optional, so - cannot leave it out; standard input "
                          "is /dev/stdin",
                          oph_json_text(input, "name"));
    return OPH_OK;
}

/* A misspelt name would let another --in-dtype settle that input. */
static oph_status check_in_dtypes(const struct oph_cli_call *call, oph_error *err)
{
    const struct oph_strings *given = &call->arguments->in_dtypes;
    for (size_t i = 0, index; i < given->count; i++) {
        char name[OPH_MAX_NAME];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(given->items[i], "="), given->items[i]);
        if (strchr(given->items[i], '=') && !find_item(call, "inputs", name, &index))
            return oph_refuse(err, "--in-dtype names \"%s\", which is no input", name);
    }
    return OPH_OK;
}

static oph_status sort_words(struct oph_cli_call *call, oph_error *err)
{
    const struct oph_strings *words = &call->arguments->words;
    if (OPH_MAX(call->arguments->n_out_shapes, call->arguments->n_out_dtypes) > call->n_outputs)
        return oph_refuse(err, "the op has %zu output%s, but got more --out-shape or --out-dtype",
                          call->n_outputs, call->n_outputs == 1 ? "" : "s");
    struct sorting sorting = {0};
    for (size_t i = 1; i < words->count; i++)
        OPH_TRY(take_word(call, &sorting, words->items[i], err));
    OPH_TRY(deal_unnamed(call, &sorting, err));
    for (size_t i = 0; i < call->n_inputs; i++)
        OPH_TRY(gather_files(call, &sorting, i, err));
    return check_in_dtypes(call, err);
}

/* Otherwise an author would take the old version's result for that of the edit. */
static void warn_of_failed_edit(oph_connection *connection, const char *name)
{
    char *text;
    json_auto_t *op = NULL;
    if (oph_describe(connection, name, &text, NULL) == OPH_OK &&
        oph_reply_parse(text, &op, NULL) == OPH_OK && *oph_json_text(op, "error"))
        oph_print(stderr,
                  "ophost: the newest edit of plugin %s failed, so version %s runs; see \"ophost "
                  "describe %s\"\n",
                  oph_json_text(op, "plugin"), oph_json_text(op, "version"), name);
}

oph_status oph_cli_call_blame(const struct oph_cli_call *call, oph_status status, oph_error *err)
{
    return status == OPH_OK ? OPH_OK
                            : oph_error_prefix(err, status, "op \"%s\": ", oph_op_name(call->op));
}

oph_status oph_cli_call_init(struct oph_cli_call *call, oph_error *err)
{
    OPH_TRY(oph_connect_any(call->arguments, &call->connection, err));
    OPH_TRY(oph_bind_first_word(call->arguments, call->connection, &call->op, err));
    char *text;
    OPH_TRY(oph_op_schema(call->op, &text, err));
    OPH_TRY(oph_reply_parse(text, &call->schema, err));
    warn_of_failed_edit(call->connection, oph_op_name(call->op));
    call->n_inputs = json_array_size(json_object_get(call->schema, "inputs"));
    call->n_outputs = json_array_size(json_object_get(call->schema, "outputs"));
    return oph_cli_call_blame(call, sort_words(call, err), err);
}

void oph_cli_call_fini(struct oph_cli_call *call)
{
    for (size_t i = 0; i < OPH_COUNT(call->files); i++) {
        oph_tensor_free(call->files[i].shared);
        free(call->files[i].owned);
    }
    for (size_t i = 0; i < call->n_attrs; i++)
        oph_schema_free(call->lists[i]);
    json_decref(call->schema);
    oph_op_free(call->op);
    oph_disconnect(call->connection);
}

oph_call_options oph_cli_call_options(const struct oph_cli_call *call)
{
    const struct oph_arguments *arguments = call->arguments;
    return *OPH_CALL_OPTIONS(.timeout_s = arguments->timeout_s, .attrs = call->attrs,
                             .n_attrs = call->n_attrs, .out_specs = arguments->out_specs,
                             .device = arguments->device);
}
