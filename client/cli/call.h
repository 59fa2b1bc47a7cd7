/* A call as `run` and `infer` spell it: an op, its attributes, and a file for each tensor. */
#ifndef OPH_CLI_CALL_H
#define OPH_CLI_CALL_H

#include "command.h"
#include "npy.h"
#include "protocol/scanner.h"

/* All zero, apart from the path, is one that has not been read. */
struct oph_input_file {
    const char *path;
    oph_spec spec;
    oph_tensor *shared; /* holds the data, unless `owned` does */
    void *owned;
};

/* All zero, apart from `arguments`, is ready for use. */
struct oph_cli_call {
    const struct oph_arguments *arguments;
    oph_connection *connection;
    oph_op *op;
    json_t *schema;
    size_t n_inputs, n_outputs; /* of the schema */

    /* Those of input i are files[first_file[i]] up to files[first_file[i + 1]]. */
    struct oph_input_file files[OPH_MAX_CALL_TENSORS];
    size_t first_file[OPH_MAX_TENSORS + 1];

    size_t n_attrs;
    oph_attr attrs[OPH_MAX_ATTRS];
    char attr_names[OPH_MAX_ATTRS][OPH_MAX_NAME];
    struct oph_schema *lists[OPH_MAX_ATTRS]; /* each holds the value of a list attribute */
};

/* Connects, binds, and sorts the words. Reads no file. */
OPH_MUST_CHECK oph_status oph_cli_call_init(struct oph_cli_call *call, oph_error *err);
void oph_cli_call_fini(struct oph_cli_call *call);
oph_call_options oph_cli_call_options(const struct oph_cli_call *call);
/* Returns status, and unless that is OPH_OK puts the op's name before the message. */
OPH_MUST_CHECK oph_status oph_cli_call_blame(const struct oph_cli_call *call, oph_status status,
                                             oph_error *err);

/* Of the schema's "inputs", "outputs" or "attrs". */
static inline const json_t *oph_schema_item(const struct oph_cli_call *call, const char *list,
                                            size_t index)
{
    return json_array_get(json_object_get(call->schema, list), index);
}

static inline bool oph_json_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline size_t oph_file_count(const struct oph_cli_call *call, size_t input)
{
    return call->first_file[input + 1] - call->first_file[input];
}

static inline bool oph_is_npy_name(const char *path)
{
    return strcasecmp(strrchr(path, '.') ?: "", ".npy") == 0;
}

/* attribute.c. Adds an attribute, read as `type` says. Borrows text. */
OPH_MUST_CHECK oph_status oph_add_attribute(struct oph_cli_call *call, const char *name,
                                            const char *type, const char *text, oph_error *err);

/* input_file.c. Fills the file's spec, and its data too if that is needed. */
OPH_MUST_CHECK oph_status oph_input_file_read(const struct oph_cli_call *call, const json_t *input,
                                              struct oph_input_file *file, bool needs_data,
                                              oph_error *err);

/* input_type.c. The same, but a word that is a type and no file gives a spec with no data. */
OPH_MUST_CHECK oph_status oph_input_read(const struct oph_cli_call *call, const json_t *input,
                                         struct oph_input_file *file, bool needs_data,
                                         oph_error *err);

#endif
