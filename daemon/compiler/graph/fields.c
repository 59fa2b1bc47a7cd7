/* Reads the fields of a graph's text, and keeps its names. */
#include "reader.h"

#include <math.h>

#define MAX_NAME 100
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const char *shown(const json_t *json)
{
    OPH_AUTO_FREE char *text = json_dumps(json, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    return oph_pool_format("%.100s", text ?: "nothing");
}

void oph_read_keys(struct oph_reader *reader, json_t *map, const char *keys)
{
    if (!json_is_object(map))
        oph_graph_fail(reader->graph, "expected a map, and got %s", shown(map));
    const char *key, *padded = oph_pool_format(" %s ", keys);
    json_t *value;
    json_object_foreach (map, key, value) {
        if (strchr(key, ' ') || !strstr(padded, oph_pool_format(" %s ", key)))
            oph_graph_fail(reader->graph, "there is no key \"%.100s\" here, only: %s", key, keys);
    }
}

json_t *oph_read_list(struct oph_reader *reader, json_t *map, const char *key, size_t least,
                      size_t most)
{
    json_t *list = json_object_get(map, key);
    size_t count = json_array_size(list);
    if (list && !json_is_array(list))
        oph_graph_fail(reader->graph, "\"%s\" is %s, expected a list", key, shown(list));
    if (count < least || count > most)
        oph_graph_fail(reader->graph, "\"%s\" has %zu items, expected %s%zu", key, count,
                       least == most ? "" : oph_pool_format("%zu to ", least), most);
    return list;
}

bool oph_read_flag(struct oph_reader *reader, json_t *map, const char *key, bool missing)
{
    json_t *flag = json_object_get(map, key);
    if (flag && !json_is_boolean(flag))
        oph_graph_fail(reader->graph, "\"%s\" is %s, expected true or false", key, shown(flag));
    return flag ? json_is_true(flag) : missing;
}

int64_t oph_read_extent(struct oph_reader *reader, json_t *number)
{
    int64_t extent = json_integer_value(number);
    if (!json_is_integer(number) || extent < 0 || extent > OPH_MAX_EXTENT)
        oph_graph_fail(reader->graph, "%s is no extent, expected 0 to 2^48", shown(number));
    return extent;
}

int oph_read_axis(struct oph_reader *reader, json_t *number, int rank)
{
    int64_t axis = json_integer_value(number);
    if (!json_is_integer(number) || axis < -rank || axis >= rank)
        oph_graph_fail(reader->graph, "%s is no axis of a tensor of rank %d", shown(number), rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

enum oph_type oph_read_dtype(struct oph_reader *reader, json_t *map)
{
    json_t *name = json_object_get(map, "dtype");
    oph_dtype dtype;
    if (!oph_dtype_parse(json_string_value(name) ?: "", &dtype))
        oph_graph_fail(reader->graph, "\"dtype\" is %s, which is no dtype", shown(name));
    return oph_type_or_opaque(dtype);
}

static const struct oph_expr *special_number(const char *name)
{
    return oph_streq(name, "inf")    ? oph_real(OPH_T_F64, INFINITY)
           : oph_streq(name, "-inf") ? oph_real(OPH_T_F64, -INFINITY)
           : oph_streq(name, "nan")  ? oph_real(OPH_T_F64, NAN)
                                     : NULL;
}

const char *oph_read_new_name(struct oph_reader *reader, json_t *name)
{
    const char *text = json_string_value(name) ?: "";
    if (!strspn(text, LETTERS) || text[strspn(text, LETTERS "0123456789")] ||
        strlen(text) > MAX_NAME || special_number(text))
        oph_graph_fail(reader->graph,
                       "%s is no name, expected up to %d letters, digits and underscores",
                       shown(name), MAX_NAME);
    if (json_object_get(reader->names, text))
        oph_graph_fail(reader->graph, "\"%s\" is defined twice", text);
    return text;
}

struct oph_operand oph_read_operand(struct oph_reader *reader, json_t *name)
{
    const char *text = json_string_value(name);
    const struct oph_expr *number =
        json_is_integer(name)   ? oph_index(json_integer_value(name))
        : json_is_real(name)    ? oph_real(OPH_T_F64, json_real_value(name))
        : json_is_boolean(name) ? oph_constant(OPH_T_BOOL, json_is_true(name))
                                : special_number(text);
    if (number)
        return (struct oph_operand){.scalar = number};
    if (!text)
        oph_graph_fail(reader->graph, "expected a name or a number, and got %s", shown(name));
    json_t *known = json_object_get(reader->names, text);
    if (!known)
        oph_graph_fail(reader->graph,
                       "%s is not defined before it is used; a graph has no cycle, and lists each "
                       "node after its inputs",
                       shown(name));
    return reader->meanings[json_integer_value(known)];
}

struct oph_graph_value *oph_read_value(struct oph_reader *reader, json_t *name)
{
    struct oph_graph_value *value = oph_read_operand(reader, name).value;
    if (!value)
        oph_graph_fail(reader->graph, "%s is a number, expected a tensor", shown(name));
    return value;
}

struct oph_graph_value **oph_read_values(struct oph_reader *reader, json_t *names)
{
    struct oph_graph_value **values =
        oph_pool_alloc(json_array_size(names) * sizeof(struct oph_graph_value *));
    for (size_t i = 0; i < json_array_size(names); i++)
        values[i] = oph_read_value(reader, json_array_get(names, i));
    return values;
}

void oph_read_shape(struct oph_reader *reader, json_t *shape, struct oph_graph_value *value)
{
    if (!json_is_array(shape) || json_array_size(shape) != (size_t)value->rank)
        oph_graph_fail(reader->graph, "%s is no shape of a tensor of rank %d", shown(shape),
                       value->rank);
    for (int axis = 0; axis < value->rank; axis++) {
        json_t *extent = json_array_get(shape, (size_t)axis);
        if (!json_is_null(extent))
            oph_dims_join(reader->graph, value->dims[axis],
                          oph_dim_of(oph_index(oph_read_extent(reader, extent))));
    }
}

void oph_read_define(struct oph_reader *reader, json_t *name, struct oph_operand meaning)
{
    const char *text = oph_read_new_name(reader, name);
    /* A gradient must tell it from an equal value, and no shortcut may pass it by. */
    if (meaning.value && json_is_true(json_object_get(reader->marked, text))) {
        struct oph_graph_value *own =
            oph_node_new(reader->graph, OPH_N_MARK, &meaning.value, 1, 1)->values;
        oph_value_describe(own, meaning.value->type, meaning.value->rank, meaning.value->dims);
        meaning.value = own;
    }
    if (json_object_set_new(reader->names, text, json_integer((json_int_t)reader->n_meanings)))
        abort();
    *OPH_APPEND(reader->meanings, reader->n_meanings) = meaning;
}

void oph_read_results(struct oph_reader *reader, struct oph_graph_value *const *values,
                      size_t count)
{
    json_t *names = oph_read_list(reader, reader->node, "outputs", count, count);
    for (size_t i = 0; i < count; i++)
        oph_read_define(reader, json_array_get(names, i), (struct oph_operand){.value = values[i]});
}
