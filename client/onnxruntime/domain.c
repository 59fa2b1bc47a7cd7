/* Reads the catalogue's schemas, and makes ONNX Runtime's domain of them. */
#include "domain.h"

#define DOMAIN "ophost"

/* JSON has no infinity and no NaN, so a float default may come as a string. */
static void put_json(struct oph_writer *writer, const char *key, json_t *value, bool is_float)
{
    const char *name, *type = json_string_value(json_object_get(value, "type"));
    size_t i;
    json_t *item;
    if (json_is_object(value)) {
        oph_put_map(writer, key);
        json_object_foreach (value, name, item) {
            put_json(writer, name, item,
                     oph_streq(name, "default") && type && strstr(type, "float"));
        }
        oph_put_end(writer);
    } else if (json_is_array(value)) {
        oph_put_array(writer, key);
        json_array_foreach (value, i, item) {
            put_json(writer, NULL, item, is_float);
        }
        oph_put_end(writer);
    } else if (json_is_string(value) && is_float) {
        oph_put_float(writer, key, strtod(json_string_value(value), NULL));
    } else if (json_is_real(value)) {
        oph_put_float(writer, key, json_real_value(value));
    } else if (json_is_integer(value)) {
        oph_put_int(writer, key, json_integer_value(value));
    } else if (json_is_boolean(value)) {
        oph_put_bool(writer, key, json_is_true(value));
    } else {
        oph_put_str(writer, key, json_string_value(value));
    }
}

static oph_status read_schema(json_t *contract, struct oph_schema **out_schema, oph_error *err)
{
    if (!json_is_object(contract))
        return oph_error_set(err, OPH_BUILD_ERROR, "its plugin has not loaded: %s",
                             json_string_value(contract));
    OPH_WRITER(writer);
    OPH_MESSAGE(message);
    put_json(&writer, "schema", contract, false);
    OPH_TRY(oph_message_from_writer(&message, &writer, err));
    return oph_schema_unpack(oph_get(&message.root, "schema"), out_schema, err);
}

static json_t *reduce_to_contract(json_t *schema)
{
    json_object_del(schema, "doc");
    json_object_del(schema, "gradient");
    return schema;
}

/* An op that cannot be used keeps no other from it, and its nodes are told why. */
static oph_status init_operator(struct oph_ort_operator *self, json_t *contract, oph_error *err)
{
    self->contract = contract;
    self->refusal_status =
        read_schema(contract, &self->schema, err) ?: oph_ort_overloads_make(self, err);
    if (self->refusal_status == OPH_OK)
        return OPH_OK;
    oph_schema_free(oph_steal(&self->schema));
    self->refusal = strdup(err->message);
    return self->refusal ? oph_ort_overloads_make(self, err) : oph_error_no_memory(err);
}

static void free_domain(struct oph_ort_domain **domain)
{
    if (!*domain)
        return;
    for (size_t i = 0; i < (*domain)->n_operators; i++) {
        oph_schema_free((*domain)->operators[i].schema);
        free((*domain)->operators[i].refusal);
        free((*domain)->operators[i].overloads);
    }
    oph_ort->ReleaseCustomOpDomain((*domain)->handle);
    json_decref((*domain)->contracts);
    free(*domain);
}

static oph_status add_domain(struct oph_ort_client *client, json_t *contracts,
                             struct oph_ort_domain **out_domain, oph_error *err)
{
    OPH_AUTO(free_domain)
    struct oph_ort_domain *domain =
        calloc(1, sizeof *domain + json_object_size(contracts) * sizeof domain->operators[0]);
    if (!domain)
        return oph_error_no_memory(err);
    domain->client = client;
    domain->contracts = json_incref(contracts);
    OPH_ORT_TRY(CreateCustomOpDomain(DOMAIN, &domain->handle), err);
    const char *name;
    json_t *contract;
    json_object_foreach (contracts, name, contract) {
        struct oph_ort_operator *next = &domain->operators[domain->n_operators++];
        next->domain = domain;
        next->name = name;
        OPH_TRY(init_operator(next, contract, err));
        for (size_t i = 0; i < next->n_overloads; i++)
            OPH_ORT_TRY(CustomOpDomain_Add(domain->handle, &next->overloads[i].table), err);
    }
    oph_ort_lock();
    domain->next = client->domains;
    *out_domain = client->domains = oph_steal(&domain);
    oph_ort_unlock();
    return OPH_OK;
}

static oph_status list_contracts(struct oph_ort_client *client, json_t *contracts, oph_error *err)
{
    oph_connection *connection;
    OPH_AUTO_FREE char *text = NULL;
    OPH_TRY(oph_ort_client_hold(client, &connection, err));
    oph_status status = oph_list(connection, &text, err);
    oph_ort_client_release(client);
    OPH_TRY(status);
    json_auto_t *catalogue = json_loads(text, 0, NULL);
    json_t *ops = json_object_get(catalogue, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++) {
        json_t *op = json_array_get(ops, i), *schema = json_object_get(op, "schema");
        const char *error = json_string_value(json_object_get(op, "error"));
        if (json_object_set_new(contracts, json_string_value(json_object_get(op, "name")),
                                json_is_object(schema) ? json_incref(reduce_to_contract(schema))
                                                       : json_string(error ?: "")) != 0)
            return oph_error_no_memory(err);
    }
    return ops ? OPH_OK : oph_error_no_memory(err);
}

oph_status oph_ort_domain_get(struct oph_ort_client *client, struct oph_ort_domain **out_domain,
                              oph_error *err)
{
    json_auto_t *contracts = json_object();
    OPH_TRY(list_contracts(client, contracts, err));
    oph_ort_lock();
    struct oph_ort_domain *domain = client->domains;
    while (domain && !json_equal(domain->contracts, contracts))
        domain = domain->next;
    oph_ort_unlock();
    *out_domain = domain;
    return domain ? OPH_OK : add_domain(client, contracts, out_domain, err);
}

/* The first key in which they differ, or NULL. */
static const char *find_change(const json_t *before, json_t *now)
{
    json_t *both[] = {(json_t *)before, now}, *value;
    const char *key;
    for (size_t i = 0; i < OPH_COUNT(both); i++) {
        json_object_foreach (both[i], key, value) {
            if (!json_equal(value, json_object_get(both[1 - i], key)))
                return key;
        }
    }
    return NULL;
}

#define CHANGED                                                                                    \
    "the schema of op \"%s\" has changed since the session's options were made, so make them "     \
    "anew and load the model again, or undo the change: "

oph_status oph_ort_operator_check(const struct oph_ort_operator *self, oph_op *op, oph_error *err)
{
    OPH_AUTO_FREE char *text = NULL;
    oph_status status = oph_op_schema(op, &text, err);
    if (status == OPH_INVALID_ARGUMENT) /* it refuses the attributes that were bound */
        return oph_error_prefix(err, status, CHANGED, self->name);
    OPH_TRY(status);
    json_auto_t *now = json_loads(text, 0, NULL);
    if (!now)
        return oph_error_no_memory(err);
    const char *key = find_change(self->contract, reduce_to_contract(now));
    if (!key)
        return OPH_OK;
    OPH_AUTO_FREE char *was = json_dumps(json_object_get(self->contract, key), JSON_ENCODE_ANY);
    OPH_AUTO_FREE char *is = json_dumps(json_object_get(now, key), JSON_ENCODE_ANY);
    return oph_refuse(err, CHANGED "\"%s\" was %s, and is now %s", self->name, key, was ?: "absent",
                      is ?: "absent");
}
