/* Finds the client for some settings, and opens and closes its connection. */
#include "client.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct oph_ort_client *clients;
static bool survives_fork;

void oph_ort_lock(void)
{
    pthread_mutex_lock(&lock);
}

void oph_ort_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void add_fork_handlers(void)
{
    survives_fork = pthread_atfork(oph_ort_lock, oph_ort_unlock, oph_ort_unlock) == 0;
}

struct oph_ort_client *oph_ort_client_get(struct oph_ort_settings *settings)
{
    oph_ort_lock();
    struct oph_ort_client *client = clients;
    while (client && !oph_ort_settings_agree(&client->settings, settings))
        client = client->next;
    if (!client && survives_fork && (client = calloc(1, sizeof *client))) {
        client->settings = *settings;
        *settings = (struct oph_ort_settings){0};
        client->next = clients;
        clients = client;
    }
    oph_ort_unlock();
    return client;
}

oph_connection *oph_ort_client_hold_if_open(struct oph_ort_client *client)
{
    oph_ort_lock();
    oph_connection *connection = client->connection;
    client->n_users += connection != NULL;
    oph_ort_unlock();
    return connection;
}

/* The caller disconnects even after an error. */
static oph_status open_connection(const struct oph_ort_settings *settings,
                                  oph_connection **out_connection, oph_error *err)
{
    const char *plugins = settings->plugins;
    OPH_TRY(
        oph_connect(OPH_CONNECT_OPTIONS(.address = settings->address, .plugins = &plugins,
                                        .n_plugins = plugins != NULL, .wait_s = settings->wait_s),
                    out_connection, err));
    for (size_t i = 0; i < json_array_size(settings->definitions); i++)
        OPH_TRY(oph_define(*out_connection,
                           json_string_value(json_array_get(settings->definitions, i)), NULL, err));
    return OPH_OK;
}

oph_status oph_ort_client_hold(struct oph_ort_client *client, oph_connection **out_connection,
                               oph_error *err)
{
    if ((*out_connection = oph_ort_client_hold_if_open(client)))
        return OPH_OK;
    oph_connection *opened = NULL;
    oph_status status = open_connection(&client->settings, &opened, err);
    if (status == OPH_OK) {
        oph_ort_lock();
        if (!client->connection) /* unless another thread was quicker */
            client->connection = oph_steal(&opened);
        client->n_users++;
        *out_connection = client->connection;
        oph_ort_unlock();
    }
    oph_disconnect(opened);
    return status;
}

void oph_ort_client_release(struct oph_ort_client *client)
{
    oph_ort_lock();
    oph_connection *unused = --client->n_users ? NULL : oph_steal(&client->connection);
    oph_ort_unlock();
    oph_disconnect(unused);
}
