/* Daemons, connections and calls for tests. */
#include "support/daemon.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>

static struct kept {
    struct kept *next;
    void *object;
    void (*release)(void *object);
} * all_kept;
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((destructor)) static void release_all(void)
{
    for (struct kept *kept; (kept = all_kept); free(kept)) {
        all_kept = kept->next;
        kept->release(kept->object);
    }
}

static void *keep(void *object, void (*release)(void *))
{
    struct kept *kept = malloc(sizeof *kept);
    REQUIRE(kept, "out of memory");
    pthread_mutex_lock(&kept_lock);
    *kept = (struct kept){all_kept, object, release};
    all_kept = kept;
    pthread_mutex_unlock(&kept_lock);
    return object;
}

#define DEFINE_RELEASE(function)                                                                   \
    static void release_##function(void *object)                                                   \
    {                                                                                              \
        function(object);                                                                          \
    }
DEFINE_RELEASE(oph_disconnect)
DEFINE_RELEASE(oph_op_free)
DEFINE_RELEASE(oph_tensor_free)
DEFINE_RELEASE(json_decref)

const char *test_address(void)
{
    return test_path("address");
}

pid_t test_daemon_start(const char *const *flags)
{
    const char *argv[64] = {TEST_OPHOSTD, "--address", test_address()};
    for (size_t count = 3; *flags && count < COUNT(argv) - 1;)
        argv[count++] = *flags++;
    pid_t daemon = test_spawn(argv, NULL, test_path("daemon.log"));
    oph_connection *connection;
    oph_error err;
    REQUIRE(oph_connect(OPH_CONNECT_OPTIONS(.address = test_address()), &connection, &err) ==
                OPH_OK,
            "%s\n%s", err.message, test_read(test_path("daemon.log"), NULL));
    oph_disconnect(connection);
    return daemon;
}

int test_daemon_stop(pid_t daemon, int signal_number)
{
    kill(daemon, signal_number);
    return test_wait(daemon);
}

static oph_connection *connect_with(const oph_connect_options *options)
{
    oph_connection *connection = NULL;
    oph_error err;
    REQUIRE_OK(oph_connect(options, &connection, &err));
    return keep(connection, release_oph_disconnect);
}

oph_connection *test_connect(void)
{
    return connect_with(OPH_CONNECT_OPTIONS(.address = test_address()));
}

oph_connection *test_connect_private(const char *plugins)
{
    return connect_with(OPH_CONNECT_OPTIONS(.plugins = &plugins, .n_plugins = 1));
}

void test_disconnect(oph_connection *connection)
{
    pthread_mutex_lock(&kept_lock);
    for (struct kept *kept = all_kept; kept; kept = kept->next)
        if (kept->object == connection)
            kept->object = NULL;
    pthread_mutex_unlock(&kept_lock);
    oph_disconnect(connection);
}

oph_op *test_bind(oph_connection *connection, const char *name)
{
    oph_op *op = NULL;
    oph_error err;
    REQUIRE_OK(oph_bind(connection, name, NULL, 0, &op, &err));
    return keep(op, release_oph_op_free);
}

oph_tensor *test_shared(oph_connection *connection, oph_dtype dtype, int32_t ndim,
                        const int64_t *shape)
{
    oph_tensor *tensor = NULL;
    oph_error err;
    REQUIRE_OK(oph_tensor_new(connection, dtype, ndim, shape, &tensor, &err));
    return keep(tensor, release_oph_tensor_free);
}

json_t *test_parse(char *json)
{
    json_error_t error;
    json_t *parsed = json_loads(json, 0, &error);
    REQUIRE(parsed, "%s in: %s", error.text, json);
    free(json);
    return keep(parsed, release_json_decref);
}

json_t *test_status(oph_connection *connection)
{
    char *json = NULL;
    oph_error err;
    REQUIRE_OK(oph_daemon_status(connection, &json, &err));
    return test_parse(json);
}

oph_status test_call(oph_op *op, int64_t argument, int64_t *out_result,
                     const oph_call_options *options, oph_error *err)
{
    oph_tensor x = oph_tensor_wrap(&argument, OPH_INT64, 0, NULL);
    oph_tensor y = oph_tensor_wrap(out_result ?: &(int64_t){0}, OPH_INT64, 0, NULL);
    return oph_execute(op, INPUTS(&x), (oph_tensor *[]){&y}, 1, options, err);
}

int64_t test_result(oph_op *op, int64_t argument)
{
    int64_t result = 0;
    oph_error err;
    REQUIRE_OK(test_call(op, argument, &result, NULL, &err));
    return result;
}

int test_count_fds(pid_t pid)
{
    DIR *folder = opendir(test_format("/proc/%d/fd", pid));
    REQUIRE(folder, "process %d has no fds to list", pid);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}
