/* Fails the Nth allocation in libophost, for every N. Each use must then give an error or the right
 * result, the next must work, and in the end nothing may be left. */
#include "scene.h"

#include <errno.h>
#include <msgpack.h>
#include <stdarg.h>
#include <sys/mman.h>

/* Only between arm and disarm, where nothing but the library allocates. */
static bool is_armed, has_failed, keeps_failing;
static long countdown;
static void *live[4096];
static size_t n_live;

static bool fails(void)
{
    if (!is_armed || (countdown-- != 0 && !(has_failed && keeps_failing)))
        return false;
    errno = ENOMEM;
    return has_failed = true;
}

static void *born(void *memory)
{
    if (is_armed && memory && n_live < COUNT(live))
        live[n_live++] = memory;
    return memory;
}

static void gone(const void *memory)
{
    for (size_t i = 0; i < n_live; i++)
        if (live[i] == memory)
            live[i] = live[--n_live];
}

static void *moved(const void *old, void *memory)
{
    if (memory)
        gone(old);
    return born(memory);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are types and parameter lists */
#define WRAP(type, name, parameters, failure, success)                                             \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails() ? (failure) : (success);                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
WRAP(void *, malloc, (size_t size), NULL, born(__real_malloc(size)))
WRAP(void *, calloc, (size_t count, size_t size), NULL, born(__real_calloc(count, size)))
WRAP(void *, realloc, (void *old, size_t size), NULL, moved(old, __real_realloc(old, size)))
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), NULL,
     moved(old, __real_reallocarray(old, count, size)))
WRAP(void *, strdup, (const char *text), NULL, born(__real_strdup(text)))
WRAP(void *, strndup, (const char *text, size_t size), NULL, born(__real_strndup(text, size)))
WRAP(void *, mmap, (void *at, size_t size, int rights, int flags, int fd, off_t offset), MAP_FAILED,
     __real_mmap(at, size, rights, flags, fd, offset))
WRAP(int, memfd_create, (const char *name, unsigned flags), -1, __real_memfd_create(name, flags))
WRAP(int, socketpair, (int domain, int type, int protocol, int *ends), -1,
     __real_socketpair(domain, type, protocol, ends))
WRAP(void *, msgpack_zone_new, (size_t size), NULL, born(__real_msgpack_zone_new(size)))
WRAP(void *, msgpack_zone_malloc_expand, (void *zone, size_t size), NULL,
     __real_msgpack_zone_malloc_expand(zone, size))
WRAP(int, msgpack_unpack, (const char *bytes, size_t size, size_t *at, void *zone, void *root),
     MSGPACK_UNPACK_NOMEM_ERROR, __real_msgpack_unpack(bytes, size, at, zone, root))

void __real_free(void *memory);
void __wrap_free(void *memory)
{
    gone(memory);
    __real_free(memory);
}

void __real_msgpack_zone_free(void *zone);
void __wrap_msgpack_zone_free(void *zone)
{
    gone(zone);
    __real_msgpack_zone_free(zone);
}

int __wrap_asprintf(char **out_text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = fails() ? -1 : vasprintf(out_text, format, args);
    va_end(args);
    if (length >= 0)
        born(*out_text);
    return length;
}

/* What a use has made so far. After a failure it goes on from there. */
struct made {
    oph_connection *connection;
    oph_op *op;
    oph_tensor *shared;
    bool has_crashed;
    oph_error err;
};

#define TRY(call)                                                                                  \
    do {                                                                                           \
        oph_status status_ = (call);                                                               \
        if (status_ != OPH_OK)                                                                     \
            return status_;                                                                        \
    } while (0)

static const char *address, *definition;

static oph_status use_connect(struct made *made)
{
    return made->connection ? OPH_OK
                            : oph_connect(OPH_CONNECT_OPTIONS(.address = address),
                                          &made->connection, &made->err);
}

static oph_status use_private_daemon(struct made *made)
{
    static const char *const plugins[] = {TEST_OPS};
    return made->connection ? OPH_OK
                            : oph_connect(OPH_CONNECT_OPTIONS(.plugins = plugins, .n_plugins = 1),
                                          &made->connection, &made->err);
}

static oph_status bind_once(struct made *made, const char *name, const oph_attr *attr)
{
    TRY(use_connect(made));
    return made->op ? OPH_OK
                    : oph_bind(made->connection, name, attr, attr != NULL, &made->op, &made->err);
}

static oph_status run(struct made *made, enum way way, const oph_tensor *x, oph_tensor **outputs,
                      size_t n_outputs, const oph_call_options *options)
{
    oph_call *submitted = NULL;
    if (way == EXECUTE)
        return oph_execute(made->op, INPUTS(x), outputs, n_outputs, options, &made->err);
    TRY(oph_submit(made->op, INPUTS(x), outputs, n_outputs, options, &submitted, &made->err));
    return oph_wait(submitted, outputs, &made->err);
}

/* A copied input, a new output and a given one; and then an input in shared memory. */
static oph_status use_tensors(struct made *made, enum way way)
{
    enum {
        SIZE = 500
    };
    TRY(bind_once(made, "two", NULL));
    float in[SIZE], out[SIZE];
    int64_t shape[] = {SIZE};
    for (int i = 0; i < SIZE; i++)
        in[i] = (float)i;
    oph_tensor x = oph_tensor_wrap(in, OPH_FLOAT32, 1, shape);
    oph_tensor b = oph_tensor_wrap(out, OPH_FLOAT32, 1, shape);
    for (int shared = 0; shared < 2; shared++) {
        if (shared && !made->shared)
            TRY(oph_tensor_new(made->connection, OPH_FLOAT32, 1, shape, &made->shared, &made->err));
        if (shared)
            x.data = memcpy(made->shared->data, in, sizeof in);
        memset(out, 0, sizeof out);
        oph_tensor *outputs[] = {NULL, &b};
        TRY(run(made, way, &x, outputs, 2, NULL));
        for (int i = 0; i < SIZE; i++)
            REQUIRE(((float *)outputs[0]->data)[i] == in[i] + 1 && out[i] == in[i] * 2, "wrong");
        oph_tensor_free(outputs[0]);
    }
    return OPH_OK;
}

static oph_status use_attributes(struct made *made, enum way way)
{
    TRY(bind_once(made, "describe", &(oph_attr){"label", OPH_ATTR_STR, {.s = "bound"}}));
    oph_attr count = {"count", OPH_ATTR_INT, {.i = 4}};
    oph_tensor *text = NULL;
    TRY(run(
        made, way, NULL, &text, 1,
        OPH_CALL_OPTIONS(.attrs = &count, .n_attrs = 1,
                         .out_specs = &(oph_spec){.dtype = OPH_UINT8, .ndim = 1, .shape = {256}})));
    REQUIRE(strcmp(text->data, "-1 4 0.5 1 5 bound") == 0, "got %s", (char *)text->data);
    oph_tensor_free(text);
    return OPH_OK;
}

/* The call after the crash binds again. */
static oph_status use_recovery(struct made *made, enum way way)
{
    TRY(bind_once(made, "crash", NULL));
    for (int64_t crashes = !made->has_crashed; crashes >= 0; crashes--) {
        oph_tensor x = oph_tensor_wrap(&crashes, OPH_INT64, 0, NULL), *y = NULL;
        oph_status status = run(made, way, &x, &y, 1, NULL);
        oph_tensor_free(y);
        REQUIRE(status != (crashes ? OPH_OK : OPH_OP_CRASHED), "%s", made->err.message);
        if (status != OPH_OK && status != OPH_OP_CRASHED)
            return status;
        made->has_crashed = true;
    }
    return OPH_OK;
}

static oph_status take_json(oph_status status, char **json, const char *part)
{
    TRY(status);
    REQUIRE_CONTAINS(*json, part);
    free(*json);
    return OPH_OK;
}

static oph_status use_catalogue(struct made *made)
{
    char *json = NULL;
    oph_error *err = &made->err;
    TRY(bind_once(made, "add", NULL));
    TRY(take_json(oph_daemon_status(made->connection, &json, err), &json, "\"workers\""));
    TRY(take_json(oph_list(made->connection, &json, err), &json, "\"reverse\""));
    TRY(take_json(oph_describe(made->connection, "add", &json, err), &json, "\"testing\""));
    TRY(take_json(oph_op_schema(made->op, &json, err), &json, "\"sum\""));
    return oph_op_warm(made->op, err);
}

static oph_status use_definition(struct made *made)
{
    char *json = NULL;
    TRY(use_connect(made));
    return take_json(oph_define(made->connection, definition, &json, &made->err), &json, "getpid");
}

static oph_status use_load_and_events(struct made *made)
{
    char *json = NULL;
    oph_error *err = &made->err;
    oph_events *events = NULL;
    TRY(use_connect(made));
    TRY(take_json(oph_load(made->connection, "sent", &json, err), &json, "getpid"));
    TRY(oph_events_open(made->connection, &events, err));
    oph_status status = oph_unload(made->connection, "sent", err)
                            ?: take_json(oph_events_next(events, 100, &json, err), &json, "event");
    oph_events_close(events);
    return status;
}

static const struct use {
    oph_status (*plain)(struct made *made);
    oph_status (*in_a_way)(struct made *made, enum way way);
    enum way way;
} uses[] = {{.plain = use_private_daemon},
            {.plain = use_catalogue},
            {.plain = use_definition},
            {.plain = use_load_and_events},
            {.in_a_way = use_tensors, EXECUTE},
            {.in_a_way = use_tensors, SUBMIT},
            {.in_a_way = use_attributes, EXECUTE},
            {.in_a_way = use_attributes, SUBMIT},
            {.in_a_way = use_recovery, EXECUTE},
            {.in_a_way = use_recovery, SUBMIT}};

static oph_status try_use(const struct use *use, struct made *made)
{
    return use->plain ? use->plain(made) : use->in_a_way(made, use->way);
}

/* False once n is past the last allocation. */
static bool fail_nth(const struct use *use, long n)
{
    struct made made = {0};
    int fds = test_count_fds(getpid());
    countdown = n;
    has_failed = false;
    is_armed = true;
    oph_status status = try_use(use, &made);
    bool was_reached = has_failed;
    countdown = -1;
    has_failed = false;
    oph_error failure = made.err;
    oph_status again = status == OPH_OK ? OPH_OK : try_use(use, &made);
    oph_op_free(made.op);
    oph_disconnect(made.connection);
    oph_tensor_free(made.shared);
    is_armed = false;

    REQUIRE(status == OPH_OK || (was_reached && status == OPH_LIMIT_EXCEEDED && *failure.message),
            "allocation %ld gave %s: %s", n, oph_status_name(status), failure.message);
    REQUIRE(again == OPH_OK, "after allocation %ld: %s", n, made.err.message);
    REQUIRE(n_live == 0, "allocation %ld leaked %zu others", n, n_live);
    REQUIRE(test_count_fds(getpid()) == fds, "allocation %ld leaked an fd", n);
    REQUIRE(count_mappings(getpid(), "memfd:") == 0, "allocation %ld leaked a mapping", n);
    return was_reached;
}

/* Once with only that one failing, and once with all after it too. */
TEST_EACH(every_allocation_may_fail, 2 * COUNT(uses))
{
    definition = "library: libc.so.6\nops: {getpid: {outputs: {y: 'int32[]'}, args: ptr y}}";
    save("sent/ophost.yaml", definition);
    address = test_address();
    START_DAEMON("--plugins", TEST_OPS);
    keeps_failing = _i % 2;
    long n = 0;
    while (fail_nth(&uses[_i / 2], n))
        n++;
    ck_assert_int_gt(n, 5);
}
