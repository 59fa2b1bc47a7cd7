/* Starts builders, and looks into their replies. */
#include "driver.h"

#include <dlfcn.h>
#include <glob.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct settings settings = {.cache = "cache",
                            .cache_limit_bytes = OPH_GIB,
                            .build_memory_bytes = 4 * OPH_GIB,
                            .build_seconds = 100};

struct running builder_start(struct oph_writer *request, const char *job, int fd)
{
    oph_put_str(request, "job", job);
    oph_put_str(request, "name", "plugin");
    oph_put_str(request, "cache", test_path(settings.cache));
    oph_put_int(request, "cache_limit_bytes", settings.cache_limit_bytes);
    oph_put_int(request, "build_memory_bytes", settings.build_memory_bytes);
    oph_put_float(request, "build_seconds", settings.build_seconds);

    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "socketpair: %m");
    struct running builder = {.socket = ends[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], OPH_PARENT_FD);
    char *argv[] = {TEST_BUILD_DIR "/" OPH_BUILDER_PATH, NULL};
    REQUIRE(posix_spawn(&builder.pid, argv[0], &actions, NULL, argv, environ) == 0, "no builder");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    oph_error err;
    REQUIRE_OK(oph_message_send(builder.socket, request, &fd, fd >= 0, NULL, &err));
    return builder;
}

struct reply builder_finish(struct running builder)
{
    static struct oph_message messages[1024];
    static size_t count;
    REQUIRE(count < COUNT(messages), "too many replies");
    struct oph_message *message = &messages[count++];
    oph_error err;
    REQUIRE_OK(oph_message_receive(builder.socket, -1, message, NULL, &err));
    close(builder.socket);
    int exit_status = test_wait(builder.pid);
    REQUIRE(exit_status == 0, "the builder exited with %d", exit_status);
    oph_status status = oph_get_error(&message->root, &err);
    return (struct reply){&message->root, status, status ? test_format("%s", err.message) : "",
                          oph_message_take_fd(message, 0)};
}

static struct reply ask(const char *job, const char *key, const char *value, int fd)
{
    OPH_WRITER(request);
    if (key)
        oph_put_str(&request, key, value);
    return builder_finish(builder_start(&request, job, fd));
}

struct reply read_folder(const char *folder)
{
    return ask("read", "path", test_path(folder), -1);
}

struct reply read_text(const char *manifest)
{
    return ask("read", "manifest", manifest, -1);
}

struct reply read_pack(int fd)
{
    return ask("read", NULL, NULL, fd);
}

struct reply pack_folder(const char *folder, int fd)
{
    return ask("pack", "path", test_path(folder), fd);
}

struct reply store_pack(int fd, const char *destination)
{
    return ask("store", "destination", test_path(destination), fd);
}

struct running build_start(int pack, const char *variants)
{
    OPH_WRITER(request);
    oph_put_str(&request, "origin", test_path("plugin"));
    oph_put_array(&request, "variants");
    for (char *rest = test_format("%s", variants), *variant; (variant = strsep(&rest, " "));) {
        oph_put_map(&request, NULL);
        oph_put_str(&request, "op", strsep(&variant, ":"));
        oph_put_str(&request, "variant", variant ? variant : "");
        oph_put_end(&request);
    }
    oph_put_end(&request);
    return builder_start(&request, "build", pack);
}

struct reply build(int pack, const char *variants)
{
    return builder_finish(build_start(pack, variants));
}

struct reply require_good(struct reply reply, const char *file, int line)
{
    if (reply.status != OPH_OK)
        test_fail(file, line, "%s: %s", oph_status_name(reply.status), reply.message);
    return reply;
}

void write_plugin(const char *manifest, const char *source)
{
    test_write("plugin/ophost.yaml", manifest);
    if (source)
        test_write("plugin/op.c", source);
}

struct reply build_plugin(const char *variants)
{
    OPH_AUTO_CLOSE int pack = GOOD(read_folder("plugin")).fd;
    return build(pack, variants);
}

const char *hash_of(const char *folder)
{
    struct reply reply = GOOD(read_folder(folder));
    close(reply.fd);
    return oph_get_str(reply.map, "hash");
}

const char *built(struct reply reply, size_t index, const char *key)
{
    msgpack_object_array builds = oph_get_array(GOOD(reply).map, "builds");
    REQUIRE(index < builds.size, "there are only %u builds", builds.size);
    return oph_get_str(&builds.ptr[index], key);
}

void *load_symbol(struct reply reply, size_t index)
{
    void *library = dlopen(built(reply, index, "library"), RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, built(reply, index, "symbol")) : NULL;
    REQUIRE(symbol, "%s", dlerror());
    return symbol;
}

int call(struct reply reply, size_t index)
{
    int (*function)(oph_context *, oph_tensor *) = load_symbol(reply, index);
    int value = -1;
    REQUIRE(function(NULL, &(oph_tensor){.data = &value}) == 0, "the op failed");
    return value;
}

bool compiled(struct reply reply)
{
    return oph_get_int(GOOD(reply).map, "compile_ms", -1) != 0;
}

int64_t stamp_in(struct reply reply, const char *path)
{
    msgpack_object_array files = oph_get_array(reply.map, "files");
    for (uint32_t i = 0; i < files.size; i++)
        if (oph_streq(oph_get_str(&files.ptr[i], "path"), test_path(path)))
            return oph_get_int(&files.ptr[i], "stamp", -1);
    return -1;
}

size_t count_entries(const char *folder)
{
    glob_t found;
    REQUIRE(glob(test_format("%s/*", folder), GLOB_PERIOD, NULL, &found) == 0, "no %s", folder);
    size_t count = found.gl_pathc - 2;
    globfree(&found);
    return count;
}

void write_script(const char *path, const char *body)
{
    test_write(path, test_format("#!/bin/sh\n%s\n", body));
    REQUIRE(chmod(path, 0755) == 0, "chmod: %m");
}

void make_library(const char *path, const char *source, const char *flags)
{
    test_write(path, "");
    test_write("library.c", source);
    static const char headers[] = "-I" TEST_BUILD_DIR "/" OPH_INCLUDE_PATH;
    const char *argv[16] = {"cc", "-shared", "-fPIC", headers, "library.c", "-o", path};
    char *rest = *flags ? test_format("%s", flags) : NULL;
    for (size_t i = 7; rest; i++)
        argv[i] = strsep(&rest, " ");
    struct test_run run = test_run(argv);
    REQUIRE(run.status == 0, "%s", run.err);
}
