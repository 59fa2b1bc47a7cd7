/* Turns graphs into definitions, and keeps their number within the connection's limit. */
#include "graph.h"

#include "link.h"

#define HEADING "graph: |\n "
#define TURN_NS (5 * OPH_MS)
#define MAX_UNUSED 64
#define MAX_UNUSED_BYTES (2 * OPH_MIB)

static const char *name_of(const struct oph_definition *definition)
{
    msgpack_object_array ops = oph_get_array(&definition->reply.root, "ops");
    return ops.size ? oph_as_str(ops.ptr) : "";
}

static bool hold(oph_connection *connection, const char *manifest, char out_name[OPH_MAX_NAME])
{
    OPH_HOLD(&connection->lock);
    OPH_EACH (definition, connection->definitions) {
        if (!oph_streq(definition->manifest, manifest))
            continue;
        snprintf(out_name, OPH_MAX_NAME, "%s", name_of(definition));
        definition->n_users++;
        definition->last_use = ++connection->n_serials;
        return true;
    }
    return false;
}

void oph_graph_release(oph_connection *connection, const char *name)
{
    OPH_EACH (definition, connection->definitions)
        if (definition->n_users && oph_streq(name_of(definition), name))
            definition->n_users--;
}

/* NULL while there are few. */
static struct oph_definition *take_oldest_unused(oph_connection *connection)
{
    OPH_HOLD(&connection->lock);
    struct oph_definition *oldest = NULL;
    size_t count = 0, size_bytes = 0;
    OPH_EACH (definition, connection->definitions) {
        if (!definition->last_use || definition->n_users)
            continue;
        count++;
        size_bytes += strlen(definition->manifest);
        oldest = oldest && oldest->last_use < definition->last_use ? oldest : definition;
    }
    if (count < MAX_UNUSED && size_bytes < MAX_UNUSED_BYTES)
        return NULL;
    OPH_UNLINK(connection->definitions, oldest);
    return oldest;
}

/* By its id too, since another thread may be defining it anew. */
static oph_status make_room(oph_connection *connection, oph_error *err)
{
    for (struct oph_definition *old; (old = take_oldest_unused(connection));) {
        OPH_WRITER(request);
        oph_put_str(&request, "call", "forget");
        oph_put_str(&request, "op", name_of(old));
        oph_put_int(&request, "id", oph_get_int(&old->reply.root, "id", 0));
        oph_definition_free(old);
        OPH_ANSWER(answer);
        OPH_TRY(oph_ask(connection, &request, -1, NULL, &answer, err));
    }
    return OPH_OK;
}

/* False while another thread has it. A signal's handler goes ahead of the thread that it stops. */
static bool take_turn(oph_connection *connection)
{
    OPH_HOLD(&connection->lock);
    if (connection->is_defining_graph && !pthread_equal(connection->definer, pthread_self()))
        return false;
    connection->definer = pthread_self();
    return connection->is_defining_graph = true;
}

static oph_status await_turn(oph_connection *connection, oph_error *err)
{
    while (!take_turn(connection)) {
        struct oph_patience patience = oph_connection_patience(connection, oph_now_ns() + TURN_NS);
        oph_status status = oph_wait_fds(NULL, 0, &patience, err);
        OPH_TRY(status == OPH_TIMEOUT ? OPH_OK : status);
    }
    return OPH_OK;
}

/* Threads take turns, as they would in the daemon. Defining a graph twice would reload it, and end
 * the states that it has by then. */
static oph_status define_and_hold(oph_connection *connection, const char *manifest,
                                  char out_name[OPH_MAX_NAME], oph_error *err)
{
    OPH_TRY(await_turn(connection, err));
    oph_status status = OPH_OK;
    while (status == OPH_OK && !hold(connection, manifest, out_name))
        status = make_room(connection, err) ?: oph_define(connection, manifest, NULL, err);
    OPH_HOLD(&connection->lock);
    connection->is_defining_graph = false;
    return status;
}

oph_status oph_graph_hold(oph_connection *connection, const char *text, char out_name[OPH_MAX_NAME],
                          oph_error *err)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    text += strspn(text, " \t\r\n");
    OPH_AUTO_FREE char *manifest = malloc(sizeof HEADING + strlen(text));
    if (!manifest)
        return oph_error_no_memory(err);
    /* JSON has these only between its words, and YAML then takes the one line as it is. */
    char *line = stpcpy(manifest, HEADING);
    for (stpcpy(line, text); (line = strpbrk(line, "\t\r\n"));)
        *line = ' ';
    return hold(connection, manifest, out_name)
               ? OPH_OK
               : define_and_hold(connection, manifest, out_name, err);
}
