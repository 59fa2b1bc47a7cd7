/* Opens and closes connections, and chooses the daemon. */
#include "connection.h"

#include "fork.h"
#include "gpu.h"
#include "link.h"
#include "protocol/address.h"
#include "protocol/saved_call.h"
#include "queue.h"
#include "session.h"

#include <math.h>

#define DEFAULT_WAIT_S 10

const char *oph_library_version(void)
{
    return OPH_RELEASE;
}

oph_status oph_options_copy(void *ours, size_t our_size, const void *theirs, oph_error *err)
{
    size_t size = theirs ? *(const size_t *)theirs : 0;
    if (theirs && (size < sizeof size || size > 4096))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the options' struct_size is %zu, expected %zu", size, our_size);
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "the options use a field that libophost " OPH_RELEASE " lacks");
    memset(ours, 0, our_size);
    if (theirs)
        memcpy(ours, theirs, OPH_MIN(size, our_size));
    return OPH_OK;
}

static bool has_socket(const char *address)
{
    char path[PATH_MAX];
    return oph_path_join(path, address, OPH_SOCKET_NAME, NULL) == OPH_OK && access(path, F_OK) == 0;
}

/* Paths are made absolute now, since the caller may change folder before a daemon is restarted. */
static oph_status take_plugins(oph_connection *connection, const oph_connect_options *options,
                               oph_error *err)
{
    for (size_t i = 0; i < options->n_plugins; i++) {
        if (!options->plugins || !options->plugins[i])
            return oph_error_null(err, "a plugin's path");
        char path[PATH_MAX];
        OPH_STRINGS(found);
        OPH_TRY(oph_find_plugins(options->plugins[i], &found, NULL, err));
        OPH_TRY(oph_path_absolute(path, options->plugins[i], err));
        OPH_TRY(oph_strings_add(&connection->plugins, path, err));
    }
    return OPH_OK;
}

static bool find_default(char out_address[PATH_MAX])
{
    return (oph_user_address(out_address) && has_socket(out_address)) ||
           has_socket(memcpy(out_address, OPH_SYSTEM_ADDRESS, sizeof OPH_SYSTEM_ADDRESS));
}

static oph_status await_default(oph_connection *connection, double wait_s, oph_error *err)
{
    for (uint64_t until_ns = oph_deadline_in(wait_s); !find_default(connection->address);) {
        if (oph_now_ns() >= until_ns)
            return oph_error_set(
                err, OPH_UNAVAILABLE,
                "no daemon is running at $XDG_RUNTIME_DIR/ophost or " OPH_SYSTEM_ADDRESS
                ", and no other address was given");
        struct oph_patience pause =
            oph_connection_patience(connection, oph_now_ns() + OPH_REDIAL_NS);
        if (oph_wait_fds(NULL, 0, &pause, err) == OPH_CANCELLED)
            return OPH_CANCELLED;
    }
    return OPH_OK;
}

static oph_status choose_daemon(oph_connection *connection, const oph_connect_options *options,
                                oph_error *err)
{
    if (options->address && options->n_plugins)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "give an address, or plugins for a private daemon, but not both");
    char *chosen = connection->address;
    if (!options->n_plugins) {
        const char *given = options->address ?: secure_getenv("OPHOST_ADDRESS");
        if (given && oph_address_is_private(given)) {
            snprintf(chosen, PATH_MAX, "%s", given);
            return OPH_OK;
        }
        if (given && (*given || options->address))
            return oph_path_absolute(chosen, given, err);
        if (options->never_start) /* only a wait that was asked for */
            return await_default(connection, options->wait_s, err);
        if (find_default(chosen))
            return OPH_OK;
    }
    if (options->never_start)
        return oph_error_set(err, OPH_UNAVAILABLE,
                             "the plugins need a private daemon, and never_start is set");
    chosen[0] = '\0';
    connection->starts_daemon = true;
    return take_plugins(connection, options, err);
}

static oph_status choose_save_folder(oph_connection *connection, const char *given, oph_error *err)
{
    char path[PATH_MAX];
    given = given ?: secure_getenv(OPH_SAVE_VARIABLE);
    if (!given || !*given)
        return OPH_OK;
    OPH_TRY(oph_path_absolute(path, given, err));
    return (connection->save_folder = strdup(path)) ? OPH_OK : oph_error_no_memory(err);
}

static oph_status open_connection(oph_connection *connection, const oph_connect_options *options,
                                  oph_error *err)
{
    if (options->threads < 0 || options->threads > OPH_MAX_THREADS || isnan(options->wait_s))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "got %d threads and a wait of %g s, expected 0 to %d and a number",
                             options->threads, options->wait_s, OPH_MAX_THREADS);
    connection->threads = options->threads;
    connection->wait_s = options->wait_s == 0 ? DEFAULT_WAIT_S : OPH_MAX(options->wait_s, 0);
    connection->interrupt = options->interrupt;
    connection->interrupt_arg = options->interrupt_arg;
    OPH_TRY(choose_save_folder(connection, options->save_failed, err));
    OPH_TRY(choose_daemon(connection, options, err));
    struct oph_wait wait = {.patience = oph_connection_patience(connection, OPH_NEVER)};
    OPH_LINK(link);
    return oph_link_get(connection, &wait, &link, err);
}

oph_status oph_connect(const oph_connect_options *given, oph_connection **out_connection,
                       oph_error *err)
{
    oph_connect_options options;
    OPH_TRY(oph_options_copy(&options, sizeof options, given, err));
    if (!out_connection)
        return oph_error_null(err, "out_connection");
    oph_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return oph_error_no_memory(err);
    pthread_mutex_init(&connection->lock, NULL);
    connection->refs = 1;
    connection->heap.quota_bytes = SIZE_MAX;
    connection->heap.on_drop = oph_sessions_forget_region;
    connection->heap.owner = connection;
    connection->heap.numbers_in_use = connection->region_numbers;
    connection->queues = oph_queues_new(connection);
    if (!connection->queues || !oph_fork_guard(connection)) {
        oph_queues_free(connection->queues);
        free(connection);
        return oph_error_no_memory(err);
    }
    oph_status status = open_connection(connection, &options, err);
    if (status == OPH_OK)
        *out_connection = connection;
    else
        oph_disconnect(connection);
    return status;
}

void oph_definition_free(struct oph_definition *definition)
{
    oph_message_fini(&definition->reply);
    free(definition);
}

void oph_connection_unref_and_unlock(oph_connection *connection)
{
    bool was_last = --connection->refs == 0;
    pthread_mutex_unlock(&connection->lock);
    if (!was_last)
        return;
    oph_fork_unguard(connection);
    oph_queues_free(connection->queues);
    oph_gpu_uses_free(connection);
    for (struct oph_definition *definition; (definition = connection->definitions);) {
        connection->definitions = definition->next;
        oph_definition_free(definition);
    }
    oph_strings_fini(&connection->plugins);
    free(connection->save_folder);
    pthread_mutex_destroy(&connection->lock);
    free(connection);
}

void oph_disconnect(oph_connection *connection)
{
    if (!connection)
        return;
    pthread_mutex_lock(&connection->lock);
    connection->is_closed = true;
    pthread_mutex_unlock(&connection->lock);
    oph_queues_close(connection->queues);

    pthread_mutex_lock(&connection->lock);
    oph_sessions_retire(connection);
    if (connection->link)
        oph_link_drop(connection->link);
    oph_heap_close(&connection->heap);
    OPH_EACH (use, connection->gpus)
        oph_heap_close(&use->heap);
    oph_connection_unref_and_unlock(connection);
}

size_t oph_connection_address(oph_connection *connection, char *buffer, size_t size)
{
    OPH_HOLD(&connection->lock);
    return (size_t)snprintf(buffer, size, "%s", connection->address);
}

void oph_trim(oph_connection *connection)
{
    if (!connection)
        return;
    OPH_HOLD(&connection->lock);
    oph_heap_trim(&connection->heap);
    OPH_EACH (use, connection->gpus)
        oph_heap_trim(&use->heap);
}
