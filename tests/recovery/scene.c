/* Plugins, daemons and processes, for the tests of recovery. */
#include "scene.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>

void save(const char *path, const char *text)
{
    const char *draft = test_format("%s.draft", path);
    test_write(draft, text);
    REQUIRE(rename(draft, path) == 0, "cannot rename %s: %m", draft);
}

void set_number(const char *folder, int number)
{
    save(test_format("%s/number", folder), test_format("%d", number));
}

static void write_library(const char *folder, int number)
{
    size_t size;
    const char *library = test_read(TROUBLE_LIBRARY, &size);
    test_write_bytes(test_format("%s/libtrouble.so", folder), library, size);
    set_number(folder, number);
}

void write_trouble(const char *folder, int number)
{
    write_library(folder, number);
    save(test_format("%s/ophost.yaml", folder),
         "library: libtrouble.so\n"
         "data: [number]\n"
         "ops:\n"
         "  tally: &op\n"
         "    inputs: &in {x: \"int64[]\", board: \"uint8[N]\"}\n"
         "    outputs: &out {y: \"int64[]\"}\n"
         "  hold: *op\n"
         "  nap_ms: *op\n"
         "  spin: *op\n"
         "  crash: *op\n"
         "  hold_beside: {function: hold, reentrant: true, inputs: *in, outputs: *out}\n"
         "  crash_beside: {function: crash, reentrant: true, inputs: *in, outputs: *out}\n");
}

void write_member(const char *folder, const char *group, int number)
{
    const char *manifest = test_format("%s/ophost.yaml", folder), *name = basename(folder);
    if (access(manifest, F_OK) != 0)
        write_library(folder, number);
    const char *text = test_format("library: libtrouble.so\ndata: [number]\n%s%s\nops:\n",
                                   group ? "group: " : "", group ?: "");
    static const char *const ops[][2] = {
        {"tally", "reentrant: false"},
        {"hold", "reentrant: true"},
        {"crash", "reentrant: true"},
        {"count", "stateful: true, create: counter_new, destroy: counter_free"}};
    for (size_t i = 0; i < COUNT(ops); i++)
        text = test_format("%s  %s_%s: {function: %s, %s, outputs: {y: 'int64[]'},"
                           " inputs: {x: 'int64[]', board: 'uint8[N]'}}\n",
                           text, name, ops[i][0], ops[i][0], ops[i][1]);
    save(manifest, text);
}

const char *op_source(const char *op, const char *number)
{
    return test_format("int %s(oph_context *ctx, const oph_tensor *x, oph_tensor *y) { *(int64_t "
                       "*)y->data = (int64_t)(%s) << %d | *(const int64_t *)x->data; return 0; }\n",
                       op, number, NUMBER_SHIFT);
}

const char *op_manifest(const char *op, const char *number)
{
    return test_format("code: |\n  #include <ophost/op.h>\n  %sops:\n  %s: " SCALAR_SCHEMA "\n",
                       op_source(op, number), op);
}

void write_plugin(const char *folder, const char *op, const char *number)
{
    save(test_format("%s/op.c", folder),
         test_format("#include <ophost/op.h>\n%s", op_source(op, number)));
    const char *manifest = test_format("%s/ophost.yaml", folder);
    if (access(manifest, F_OK) != 0)
        save(manifest, test_format("sources: [op.c]\nops:\n  %s: " SCALAR_SCHEMA "\n", op));
}

struct scene scene_start(enum way way, const char *const *flags)
{
    write_trouble("ops/trouble", 1);
    return scene_serve(way, flags);
}

struct scene scene_serve(enum way way, const char *const *flags)
{
    struct scene scene = {.daemon = test_daemon_start(flags), .way = way};
    scene.connection = test_connect();
    scene.tensor = board_new(scene.connection);
    scene.board = BOARD(scene.tensor);
    return scene;
}

struct caller scene_caller(const struct scene *scene, const char *op)
{
    return caller_new(scene->connection, op, scene->way, scene->tensor);
}

const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

json_t *plugin_status(oph_connection *connection, const char *plugin)
{
    const json_t *plugins = json_object_get(test_status(connection), "plugins");
    for (size_t i = 0; i < json_array_size(plugins); i++)
        if (strcmp(text_of(json_array_get(plugins, i), "name"), plugin) == 0)
            return json_array_get(plugins, i);
    return NULL;
}

const char *await_error(oph_connection *connection, const char *plugin, const char *part)
{
    const char *error;
    WAIT_UNTIL(strstr(error = text_of(plugin_status(connection, plugin), "error"), part));
    return error;
}

bool is_ready(oph_connection *connection)
{
    return json_is_true(json_object_get(test_status(connection), "ready"));
}

json_t *describe(oph_connection *connection, const char *op)
{
    char *json = NULL;
    oph_error err;
    REQUIRE_OK(oph_describe(connection, op, &json, &err));
    return test_parse(json);
}

void await_log(const char *part)
{
    WAIT_UNTIL(strstr(test_read("daemon.log", NULL), part));
}

oph_events *subscribe(oph_connection *connection)
{
    oph_events *events = NULL;
    oph_error err;
    REQUIRE_OK(oph_events_open(connection, &events, &err));
    return events;
}

json_t *await_event(oph_events *events, const char *kind)
{
    for (;;) {
        char *json = NULL;
        oph_error err;
        REQUIRE_OK(oph_events_next(events, INFINITY, &json, &err));
        json_t *event = test_parse(json);
        if (strcmp(text_of(event, "event"), kind) == 0)
            return event;
    }
}

struct process {
    char state; /* 0 when there is none */
    long parent, n_threads;
    bool is_gateway;
};

static struct process look_at(long pid)
{
    char text[1024] = "";
    snprintf(text, sizeof text, "/proc/%ld/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct process){0};
    ssize_t got = read(fd, text, sizeof text - 1);
    close(fd);
    if (got <= 0)
        return (struct process){0};
    char *field = strrchr(text, ')') + 2;
    struct process process = {.state = *field++, .is_gateway = strstr(text, "(ophost-gateway)")};
    process.parent = strtol(field, &field, 10);
    for (int index = 5; index <= 20; index++)
        process.n_threads = strtol(field, &field, 10);
    return process;
}

bool has_ended(pid_t pid)
{
    /* The first thread is a zombie while the others still run. */
    struct process process = look_at(pid);
    return !process.state || (strchr("ZX", process.state) && process.n_threads <= 1);
}

void kill_worker(pid_t pid)
{
    REQUIRE(pid > 1, "%d is no worker", pid);
    kill(pid, SIGKILL);
    WAIT_UNTIL(has_ended(pid));
}

static bool has_running_thread(pid_t pid)
{
    bool found = false;
    DIR *threads = opendir(test_format("/proc/%d/task", pid));
    REQUIRE(threads, "process %d has ended", pid);
    for (const struct dirent *entry; (entry = readdir(threads));)
        found |= entry->d_name[0] != '.' && look_at(atol(entry->d_name)).state != 'T';
    closedir(threads);
    return found;
}

void suspend(pid_t pid)
{
    REQUIRE(pid > 1 && kill(pid, SIGSTOP) == 0, "cannot suspend %d", pid);
    WAIT_UNTIL(!has_running_thread(pid));
}

size_t count_children(pid_t parent)
{
    size_t count = 0;
    DIR *processes = opendir("/proc");
    REQUIRE(processes, "cannot list /proc");
    for (const struct dirent *entry; (entry = readdir(processes));) {
        struct process process = look_at(atol(entry->d_name));
        count += process.parent == parent && !process.is_gateway;
    }
    closedir(processes);
    return count;
}

size_t count_in(const char *text, const char *part)
{
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, part)); at += strlen(part))
        count++;
    return count;
}

size_t count_mappings(pid_t pid, const char *part)
{
    return count_in(test_read(test_format("/proc/%d/maps", pid), NULL), part);
}

void leave_sandbox(void)
{
    setenv("OPHOST_SANDBOX", "off", 1);
}

size_t count_starts(void)
{
    return access(STARTS_FILE, F_OK) == 0 ? count_in(test_read(STARTS_FILE, NULL), "\n") : 0;
}

pid_t await_start(size_t index)
{
    WAIT_UNTIL(count_starts() > index);
    char *line = test_read(STARTS_FILE, NULL);
    long pid = 0;
    for (size_t i = 0; i <= index; i++)
        pid = strtol(line, &line, 10);
    return (pid_t)pid;
}
