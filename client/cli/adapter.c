/* ophost adapter: writes a Python module with a typed function for one op. */
#include "command.h"
#include "protocol/scanner.h"
#include "python_text.h"

#include <errno.h>

/* What the function's name would hide from the module, and a parameter's name from the function.
 * The module's own names start with an underscore, which neither does. */
#define MODULE_WORDS                                                                               \
    "Any NDArray Protocol Sequence annotations bool bytes float functools int isinstance list "    \
    "object ophost overload str tuple"
#define PARAMETER_WORDS "host out out_shape out_dtype timeout device"

#define ARRAY "NDArray[Any]"

static const char preamble[] = "\"\"\"Calls the op %1$s. Written by `ophost adapter`.\"\"\"\n"
                               "\n"
                               "from __future__ import annotations\n"
                               "\n"
                               "import functools\n"
                               "from collections.abc import Sequence\n"
                               "from typing import Any, Protocol%3$s\n"
                               "\n"
                               "%4$s"
                               "import ophost\n"
                               "\n"
                               "__all__ = [\"%2$s\"]\n"
                               "\n\n"
                               "class _Tensor(Protocol):\n"
                               "    def __dlpack_device__(self) -> object: ...\n"
                               "\n\n"
                               "@functools.cache\n"
                               "def _default_host() -> ophost.Host:\n"
                               "    return ophost.connect()\n"
                               "\n\n"
                               "def _op(host: ophost.Host | ophost.Op | None) -> ophost.Op:\n"
                               "    if isinstance(host, ophost.Op):\n"
                               "        if host.name != \"%1$s\" or host.attrs:\n"
                               "            raise ophost.InvalidArgument(f\"got {host!r}, expected "
                               "%1$s with no attributes\")\n"
                               "        return host\n"
                               "    if host is None:\n"
                               "        host = _default_host()\n";

static const char options[] = "    out: %s | Sequence[Any] | ophost.Skip | None = None,\n"
                              "    out_shape: int | Sequence[Any] | None = None,\n"
                              "    out_dtype: object = None,\n"
                              "    timeout: float | None = None,\n"
                              "    device: str | None = None,\n"
                              "    host: ophost.Host | ophost.Op | None = None,\n"
                              ") -> ";

struct adapter {
    FILE *file;
    const json_t *schema, *inputs, *outputs, *attrs;
    struct oph_strings function;                             /* one name */
    struct oph_strings names;                                /* of the parameters, in no order */
    const char *parameters[OPH_MAX_TENSORS + OPH_MAX_ATTRS]; /* inputs, then attributes */
};

static void adapter_fini(struct adapter *adapter)
{
    oph_strings_fini(&adapter->function);
    oph_strings_fini(&adapter->names);
}

static bool has(const json_t *tensor, const char *key)
{
    return json_is_true(json_object_get(tensor, key));
}

static const json_t *parameter_at(const struct adapter *adapter, size_t index)
{
    size_t n_inputs = json_array_size(adapter->inputs);
    return index < n_inputs ? json_array_get(adapter->inputs, index)
                            : json_array_get(adapter->attrs, index - n_inputs);
}

/* Those that Python can spell go first, so that they keep their names. */
static oph_status choose_names(struct adapter *adapter, oph_error *err)
{
    const char *op = oph_json_text(adapter->schema, "name");
    OPH_TRY(oph_name_check(op, err));
    OPH_TRY(oph_python_add_name(&adapter->function, op, MODULE_WORDS, err));
    for (int plain = 1; plain >= 0; plain--) {
        for (size_t i = 0; i < OPH_COUNT(adapter->parameters) && parameter_at(adapter, i); i++) {
            const char *name = oph_json_text(parameter_at(adapter, i), "name");
            OPH_TRY(oph_name_check(name, err));
            if (oph_python_name_is_plain(name, PARAMETER_WORDS) != plain)
                continue;
            OPH_TRY(oph_python_add_name(&adapter->names, name, PARAMETER_WORDS, err));
            adapter->parameters[i] = adapter->names.items[adapter->names.count - 1];
        }
    }
    return OPH_OK;
}

/* Whether the tensor is of strings in any variant. */
static bool may_be_bytes(const struct adapter *adapter, const json_t *tensor)
{
    const char *type = oph_json_text(tensor, "type");
    char dtype[OPH_MAX_NAME];
    snprintf(dtype, sizeof dtype, "%.*s", (int)strcspn(type, " ["), type);
    bool found = oph_streq(dtype, "bytes");
    OPH_JSON_EACH (choice, json_object_get(adapter->schema, "types"), dtype)
        found = found || oph_streq(json_string_value(choice), "bytes");
    OPH_JSON_EACH (row, adapter->schema, "signatures")
        found = found || !strncmp(oph_json_text(row, oph_json_text(tensor, "name")), "bytes", 5);
    return found;
}

static void put_input(const struct adapter *adapter, size_t index, bool as_array)
{
    const json_t *input = json_array_get(adapter->inputs, index);
    bool optional = has(input, "optional") && !as_array, may_be_left_off = optional;
    for (size_t i = index; i < json_array_size(adapter->inputs); i++)
        may_be_left_off = may_be_left_off && has(json_array_get(adapter->inputs, i), "optional");
    const char *type = as_array                       ? ARRAY
                       : may_be_bytes(adapter, input) ? "_Tensor | str | bytes | Sequence[Any]"
                                                      : "_Tensor";
    fprintf(adapter->file, has(input, "list") ? "    %s: Sequence[%s]%s%s,\n" : "    %s: %s%s%s,\n",
            adapter->parameters[index], type, optional ? " | None" : "",
            may_be_left_off ? " = None" : "");
}

static void put_attr(const struct adapter *adapter, size_t index)
{
    static const struct {
        const char *ours, *python;
    } types[] = {{"bool", "bool"},
                 {"int", "int"},
                 {"float", "float"},
                 {"str", "str"},
                 {"list[bool]", "Sequence[bool]"},
                 {"list[int]", "Sequence[int]"},
                 {"list[float]", "Sequence[float]"},
                 {"list[str]", "list[str] | tuple[str, ...]"}, /* a str is a Sequence[str] */
                 {"list[list[int]]", "Sequence[Sequence[int]]"}};
    const json_t *attr = parameter_at(adapter, index), *value = json_object_get(attr, "default");
    const char *type = "Any";
    for (size_t i = 0; i < OPH_COUNT(types); i++)
        if (oph_streq(oph_json_text(attr, "type"), types[i].ours))
            type = types[i].python;
    fprintf(adapter->file, "    %s: %s%s", adapter->parameters[index], type, value ? " = " : "");
    if (value)
        oph_python_put_value(adapter->file, value, strstr(type, "float"));
    fputs(",\n", adapter->file);
}

/* New outputs are of the first input's kind, and one that is in place is its input. */
static void put_result(const struct adapter *adapter, bool as_arrays)
{
    size_t count = json_array_size(adapter->outputs);
    const char *first = oph_json_text(json_array_get(adapter->inputs, 0), "name");
    fputs(count > 1 ? "tuple[" : count ? "" : "None", adapter->file);
    for (size_t i = 0; i < count; i++) {
        const json_t *output = json_array_get(adapter->outputs, i);
        const char *inplace = oph_json_text(output, "inplace");
        OPH_JSON_EACH (input, adapter->schema, "inputs")
            if (oph_streq(oph_json_text(input, "name"), inplace))
                output = input;
        bool is_list = has(output, "list"), may_be_absent = has(output, "optional");
        bool is_array = as_arrays && (!*inplace || oph_streq(inplace, first));
        fprintf(adapter->file, is_list ? "%slist[%s]%s" : "%s%s%s", i ? ", " : "",
                is_array ? ARRAY : "Any", may_be_absent ? " | None" : "");
    }
    fputs(count > 1 ? "]" : "", adapter->file);
}

/* With as_arrays, the form for a first input from NumPy. */
static void put_signature(const struct adapter *adapter, bool as_arrays)
{
    size_t n_inputs = json_array_size(adapter->inputs);
    fprintf(adapter->file, "def %s(\n", adapter->function.items[0]);
    for (size_t i = 0; i < n_inputs; i++)
        put_input(adapter, i, as_arrays && i == 0);
    fputs("    *,\n", adapter->file);
    for (size_t i = n_inputs; i < adapter->names.count; i++)
        put_attr(adapter, i);
    fprintf(adapter->file, options,
            as_arrays && json_array_size(adapter->outputs) ? ARRAY : "_Tensor");
    put_result(adapter, as_arrays);
    fputc(':', adapter->file);
}

static void put_doc_line(FILE *file, const char *name, const json_t *item)
{
    const char *own_name = oph_json_text(item, "name"), *type = oph_json_text(item, "type");
    const char *inplace = oph_json_text(item, "inplace");
    fputs("\n        ", file);
    oph_python_put_text(file, name, 0);
    if (!oph_streq(name, own_name))
        fprintf(file, " (the op's %s)", own_name);
    fputs(*inplace ? ": the input " : *type ? ": " : ": like the first input", file);
    oph_python_put_text(file, *inplace ? inplace : type, 0);
}

static void put_docstring(const struct adapter *adapter)
{
    FILE *file = adapter->file;
    const char *doc = oph_json_text(adapter->schema, "doc"), *name;
    OPH_AUTO_FREE char *trimmed = strndup(doc, oph_trimmed_length(doc, strlen(doc)));
    fputs("\n    \"\"\"", file);
    oph_python_put_text(file, trimmed && *trimmed ? trimmed : "Calls the op.", 4);
    fputs("\n\n    Takes:", file);
    for (size_t i = 0; i < adapter->names.count; i++)
        put_doc_line(file, adapter->parameters[i], parameter_at(adapter, i));
    fputs("\n        host: a connection, or this op bound; by default ophost.connect(), which is "
          "kept",
          file);
    fputs(json_array_size(adapter->outputs) ? "\n\n    Returns:" : "", file);
    OPH_JSON_EACH (output, adapter->schema, "outputs")
        put_doc_line(file, oph_json_text(output, "name"), output);
    json_t *types = json_object_get(adapter->schema, "types"), *dtypes;
    fputs(json_object_size(types) ? "\n" : "", file);
    json_object_foreach (types, name, dtypes) {
        fputs("\n    ", file);
        oph_python_put_text(file, name, 0);
        for (size_t i = 0; i < json_array_size(dtypes); i++) {
            fputs(i ? ", " : " is one of ", file);
            oph_python_put_text(file, json_string_value(json_array_get(dtypes, i)) ?: "", 0);
        }
        fputc('.', file);
    }
    fputs("\n    \"\"\"\n", file);
}

static void put_call(const struct adapter *adapter)
{
    FILE *file = adapter->file;
    size_t n_inputs = json_array_size(adapter->inputs);
    bool has_result = json_array_size(adapter->outputs);
    if (has_result) {
        fputs("    _result: ", file);
        put_result(adapter, !n_inputs);
        fputs(" = _op(host)(\n", file);
    } else {
        fputs("    _op(host)(\n", file);
    }
    for (size_t i = 0; i < adapter->names.count; i++) {
        const char *name = adapter->parameters[i];
        const char *own_name = oph_json_text(parameter_at(adapter, i), "name");
        if (i < n_inputs)
            fprintf(file, "        %s,\n", name);
        else
            fprintf(file,
                    oph_streq(name, own_name) ? "        %s=%s,\n" : "        **{\"%s\": %s},\n",
                    own_name, name);
    }
    fputs("        out=out,\n"
          "        out_shape=out_shape,\n"
          "        out_dtype=out_dtype,\n"
          "        timeout=timeout,\n"
          "        device=device,\n"
          "    )\n",
          file);
    fputs(has_result ? "    return _result\n" : "", file);
}

static void put_module(const struct adapter *adapter)
{
    FILE *file = adapter->file;
    const char *op = oph_json_text(adapter->schema, "name");
    bool has_inputs = json_array_size(adapter->inputs),
         has_result = json_array_size(adapter->outputs);
    fprintf(file, preamble, op, adapter->function.items[0],
            has_inputs && has_result ? ", overload" : "",
            has_result ? "from numpy.typing import NDArray\n\n" : "");
    /* Host.ops keeps what it binds, but leaves names with two underscores to Python. */
    fprintf(file,
            op[0] == '_'                       ? "    return host.op(\"%s\")\n"
            : oph_python_name_is_plain(op, "") ? "    return host.ops.%s\n"
                                               : "    return host.ops.__getattr__(\"%s\")\n",
            op);
    for (int as_arrays = 1; has_inputs && has_result && as_arrays >= 0; as_arrays--) {
        fputs("\n\n@overload\n", file);
        put_signature(adapter, as_arrays);
        fputs(" ...\n", file);
    }
    fputs("\n\n", file);
    put_signature(adapter, !has_inputs);
    put_docstring(adapter);
    put_call(adapter);
}

static oph_status write_module(const json_t *schema, const char *path, oph_error *err)
{
    OPH_AUTO(adapter_fini)
    struct adapter adapter = {.schema = schema,
                              .inputs = json_object_get(schema, "inputs"),
                              .outputs = json_object_get(schema, "outputs"),
                              .attrs = json_object_get(schema, "attrs")};
    OPH_TRY(choose_names(&adapter, err));
    adapter.file = path ? fopen(path, "we") : stdout;
    if (!adapter.file)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write %s", path);
    put_module(&adapter);
    bool failed = ferror(adapter.file);
    if (path && (fclose(adapter.file) != 0 || failed))
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write %s", path);
    return OPH_OK;
}

oph_status oph_command_adapter(const struct oph_arguments *arguments, oph_error *err)
{
    json_auto_t *reply = NULL;
    OPH_TRY(oph_ask_catalogue(arguments, &reply, err));
    const json_t *schema = json_object_get(reply, "schema");
    if (!json_is_object(schema))
        return oph_error_set(err, OPH_BUILD_ERROR, "op \"%s\" has no version that works: %s",
                             oph_json_text(reply, "name"), oph_json_text(reply, "error"));
    return write_module(schema, arguments->outputs.count ? arguments->outputs.items[0] : NULL, err);
}
