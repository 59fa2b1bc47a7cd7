/* Subtracts rows of counts, whatever their keys. */
#include "counts.h"

oph_status oph_counts_ask(oph_connection *connection, json_t **out_stats, oph_error *err)
{
    char *text;
    return oph_stats(connection, &text, err) ?: oph_reply_parse(text, out_stats, err);
}

static void subtract(json_t *value, const json_t *earlier)
{
    const char *key;
    json_t *member;
    json_object_foreach (value, key, member)
        subtract(member, json_object_get(earlier, key));
    for (size_t i = 0; i < json_array_size(value); i++)
        subtract(json_array_get(value, i), json_array_get(earlier, i));
    json_integer_set(value, json_integer_value(value) - json_integer_value(earlier));
    json_real_set(value, json_real_value(value) - json_number_value(earlier));
}

static bool agree(const json_t *a, const json_t *b, const char *key)
{
    return oph_streq(oph_json_text(a, key), oph_json_text(b, key));
}

json_t *oph_counts_since(const json_t *row, const json_t *earlier)
{
    json_t *gain = json_deep_copy(row);
    /* A row with fewer calls than before has been dropped in between, and started afresh. */
    OPH_JSON_EACH (old, earlier, "ops")
        if (agree(old, row, "op") && agree(old, row, "plugin") && agree(old, row, "version") &&
            oph_json_number(old, "calls") <= oph_json_number(row, "calls"))
            subtract(gain, old);
    return gain;
}

double oph_counts_answered(const json_t *row)
{
    double sum = 0;
    OPH_JSON_EACH (bucket, row, "latency_buckets")
        sum += json_number_value(bucket);
    return sum;
}
