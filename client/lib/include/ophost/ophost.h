/* libophost: calls ops that run in ophost's workers.
 *
 * Every function may be called from any thread, and in the child after fork. Arguments are
 * borrowed unless a comment says otherwise. err may be NULL. Freeing functions take NULL. */
#ifndef OPHOST_OPHOST_H
#define OPHOST_OPHOST_H

#include <ophost/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct oph_connection oph_connection;
typedef struct oph_op oph_op;
typedef struct oph_call oph_call;
typedef struct oph_events oph_events;

/* The library's release, such as "0.1.0". */
OPH_API const char *oph_library_version(void);

/* Asked on the waiting thread after a signal, and at least every 50 ms of a wait. Returning true
 * ends the wait with OPH_CANCELLED; a call that is running is stopped. */
typedef bool (*oph_interrupt_function)(void *arg);

/* ---- Connections ---- */

typedef struct oph_connect_options {
    size_t struct_size;
    /* The daemon's folder. With neither this nor plugins: $OPHOST_ADDRESS, else a daemon at
     * $XDG_RUNTIME_DIR/ophost or /run/ophost, else a private daemon. */
    const char *address;
    /* Plugins, or folders of them, for a private daemon. Not together with address. */
    const char *const *plugins;
    size_t n_plugins;
    /* How long to wait for a daemon that is not there, now and after it restarts. 0 means 10
     * seconds; below 0, no wait. */
    double wait_s;
    /* Threads in each worker of a private daemon. 0 means the CPUs that the process may use. */
    int threads;
    /* Fail with OPH_UNAVAILABLE where a private daemon would be started. */
    bool never_start;
    /* Applies to every wait of this connection. */
    oph_interrupt_function interrupt;
    void *interrupt_arg;
    /* A folder in which each call that crashes, fails or times out is saved, for `ophost replay`.
     * Every call's inputs are then copied first. NULL means $OPHOST_SAVE_FAILED, and "" none. */
    const char *save_failed;
} oph_connect_options;

/* For C: oph_connect(OPH_CONNECT_OPTIONS(.address = "/run/ophost"), &connection, &err). */
#define OPH_CONNECT_OPTIONS(...)                                                                   \
    (&(oph_connect_options){.struct_size = sizeof(oph_connect_options), __VA_ARGS__})

/* options may be NULL. */
OPH_API OPH_MUST_CHECK oph_status oph_connect(const oph_connect_options *options,
                                              oph_connection **out_connection, oph_error *err);

/* Consumes the connection and ends its workers. Its tensors stay valid. Its ops and calls must
 * still be freed; calls that are unfinished, or made later, fail with OPH_UNAVAILABLE. */
OPH_API void oph_disconnect(oph_connection *connection);

/* Writes the address in use, as snprintf would. A private daemon's starts with '@'; processes of
 * the same user can connect to it for as long as it lives. */
OPH_API size_t oph_connection_address(oph_connection *connection, char *buffer, size_t size);

/* ---- Tensors ---- */

/* Describes dense, row-major memory of the caller's. Borrows data and shape. */
static inline oph_tensor oph_tensor_wrap(const void *data, oph_dtype dtype, int32_t ndim,
                                         const int64_t *shape)
{
    oph_tensor tensor = {(void *)data, {OPH_DEVICE_CPU, 0}, ndim, dtype, (int64_t *)shape, NULL, 0};
    return tensor;
}

/* An uncleared tensor in shared memory, aligned to 64 bytes. Neither it nor a dense view of it is
 * copied in a call on this connection. */
OPH_API OPH_MUST_CHECK oph_status oph_tensor_new(oph_connection *connection, oph_dtype dtype,
                                                 int32_t ndim, const int64_t *shape,
                                                 oph_tensor **out_tensor, oph_error *err);

/* The same on a device, such as "cuda:1". It outlives every worker, and a call on it runs on that
 * device. On "opencl", data is host memory; on "cuda", a device pointer in the primary context. */
OPH_API OPH_MUST_CHECK oph_status oph_tensor_new_on(oph_connection *connection, const char *device,
                                                    oph_dtype dtype, int32_t ndim,
                                                    const int64_t *shape, oph_tensor **out_tensor,
                                                    oph_error *err);

/* Copies between two tensors of one dtype and shape, with any strides and on any devices, that do
 * not overlap. It first waits for `stream`, as a call would, and returns when the copy is done.
 * It works after oph_disconnect too, for as long as one of the connection's tensors lives. */
OPH_API OPH_MUST_CHECK oph_status oph_tensor_copy(oph_connection *connection, const oph_tensor *to,
                                                  const oph_tensor *from, void *stream,
                                                  oph_error *err);

/* A uint8 tensor over the whole of a plain file, which is open for reading and writing. Workers map
 * the file too, so a dense, aligned view of it is neither copied nor touched in this process,
 * unless it overlaps what the op writes, is `bytes`, or is for `clobber` or `order: F`. If the file
 * shrinks, a call on it fails as a crash. */
OPH_API OPH_MUST_CHECK oph_status oph_tensor_map_file(oph_connection *connection, int fd,
                                                      oph_tensor **out_tensor, oph_error *err);

/* For an output of a call that is `inplace`, the index of the input whose memory it describes; else
 * -1. Such an output lasts no longer than that memory. Only for tensors that the library made. */
OPH_API int oph_tensor_inplace_input(const oph_tensor *tensor);

/* Only for tensors that the library made; a list goes with its items. A submitted call keeps what
 * it uses. */
OPH_API void oph_tensor_free(oph_tensor *tensor);

/* Gives all unused shared memory and GPU memory back now. The latter waits for the whole GPU. */
OPH_API void oph_trim(oph_connection *connection);

/* ---- Ops ---- */

/* Looks an op up and loads it, waiting for its plugin's first build. attrs are copied, and apply
 * to every call. A required attribute may be left for the calls to give. */
OPH_API OPH_MUST_CHECK oph_status oph_bind(oph_connection *connection, const char *name,
                                           const oph_attr *attrs, size_t n_attrs, oph_op **out_op,
                                           oph_error *err);

typedef struct oph_bind_options {
    size_t struct_size;
    /* The op, by one of these two. An id is the same in every daemon; oph_list shows it. */
    const char *name;
    uint64_t id;
    const oph_attr *attrs;
    size_t n_attrs;
    /* Use builds with HIGH_PRECISION in place of HIGH_PERFORMANCE; with DETERMINISTIC_MODE 1. */
    bool precise, deterministic;
    /* NULL, or the formats of some tensors, such as "x=NHWC,y=NCHW". They choose among an op's
     * signatures, where otherwise the first that fits the dtypes is taken. */
    const char *formats;
    /* In place of a name or an id: a graph, as JSON text. It is compiled once for each content, and
     * is then an op like any other. */
    const char *graph;
} oph_bind_options;

/* For C: oph_bind_with(connection, OPH_BIND_OPTIONS(.name = "add", .precise = true), &op, &err). */
#define OPH_BIND_OPTIONS(...)                                                                      \
    (&(oph_bind_options){.struct_size = sizeof(oph_bind_options), __VA_ARGS__})

/* As oph_bind. Copies what the options point to. */
OPH_API OPH_MUST_CHECK oph_status oph_bind_with(oph_connection *connection,
                                                const oph_bind_options *options, oph_op **out_op,
                                                oph_error *err);

/* A submitted call keeps what it uses. A stateful op's state is destroyed by its worker's next
 * call. */
OPH_API void oph_op_free(oph_op *op);

/* A bound op is a value: its name, attributes (with the defaults as they were when it was bound),
 * modes and formats. None of these changes while the op lives, and the strings last as long. */
OPH_API const char *oph_op_name(const oph_op *op);
OPH_API uint64_t oph_op_id(const oph_op *op);
/* Such as `scale_rows(factor=2.0)`, and with modes or formats `blur(radius=1)[precise, x=NHWC]`. */
OPH_API const char *oph_op_text(const oph_op *op);
OPH_API bool oph_op_equal(const oph_op *a, const oph_op *b);
OPH_API uint64_t oph_op_hash(const oph_op *op);

/* Builds and loads every variant now, where otherwise each would wait for its first use. An op that
 * is built for each shape, or each set of types, gets them for one sample. */
OPH_API OPH_MUST_CHECK oph_status oph_op_warm(oph_op *op, oph_error *err);
/* The same on a device, such as "cuda:1". NULL means where the op runs on host tensors. */
OPH_API OPH_MUST_CHECK oph_status oph_op_warm_on(oph_op *op, const char *device, oph_error *err);

/* Has the op's worker spin for that many seconds, so that no oph_execute in them pays for waking
 * it. This does not wait. INFINITY gives the worker a core of its own, also after a reload or a
 * crash, until the op is freed or this is called again. 0 lets it sleep. */
OPH_API OPH_MUST_CHECK oph_status oph_op_wake(oph_op *op, double seconds, oph_error *err);

/* These two follow reloads: they answer for the version that the op last met. */
OPH_API size_t oph_op_input_count(oph_op *op);
OPH_API size_t oph_op_output_count(oph_op *op);

/* The schema of the version now serving, as JSON that the caller passes to free(). */
OPH_API OPH_MUST_CHECK oph_status oph_op_schema(oph_op *op, char **out_json, oph_error *err);

/* ---- Calls ---- */

#define OPH_VERSION_SIZE 64

typedef struct oph_call_options {
    size_t struct_size;
    /* 0 means the daemon's default, and INFINITY no deadline. */
    double timeout_s;
    /* Laid over the bound attributes, for this call. */
    const oph_attr *attrs;
    size_t n_attrs;
    /* NULL, or one for each output: its dtype and shape, where the schema leaves them open. */
    const oph_spec *out_specs;
    /* Where the op runs, such as "cpu", "opencl" or "cuda:1". NULL means where its tensors lie, and
     * for host tensors the CPU if the op has a form for it. New outputs lie where the inputs do. */
    const char *device;
    /* If not NULL, OPH_VERSION_SIZE bytes that receive the version that served the call. For a
     * submitted call, oph_wait writes them. */
    char *version;
    /* A bit for each input that must not be written, so that an op which would is refused. 0
     * means those that were not `mutable` when the op was bound. */
    uint64_t read_only_inputs;
    /* A bit for each optional output that is not wanted. Its place in `outputs` stays NULL. */
    uint64_t skipped_outputs;
    /* For tensors on a GPU: the CUstream whose work so far the op must come after, and on which new
     * outputs will be used. NULL is the default stream. */
    void *stream;
    /* Shares a GPU tensor that is not the connection's by legacy IPC handle, and does not copy it.
     * The op can then reach the whole allocation that the tensor lies in. */
    bool cuda_ipc;
} oph_call_options;

/* For C: oph_execute(..., OPH_CALL_OPTIONS(.timeout_s = 0.5), &err). */
#define OPH_CALL_OPTIONS(...)                                                                      \
    (&(oph_call_options){.struct_size = sizeof(oph_call_options), __VA_ARGS__})

/* Calls the op and waits for it. options may be NULL.
 *
 * An input may have any strides and lie anywhere; an absent optional one is NULL or left off the
 * end; a list is an oph_tensor_list_wrap; a `mutable` one is written to. Where outputs[i] is NULL,
 * a new tensor is put there on success, for oph_tensor_free. Otherwise the result is written into
 * that tensor, whose contents are undefined after a failure of the op. OPH_INVALID_ARGUMENT for a
 * wrong n_outputs means that the op did not run. */
OPH_API OPH_MUST_CHECK oph_status oph_execute(oph_op *op, const oph_tensor *const *inputs,
                                              size_t n_inputs, oph_tensor **outputs,
                                              size_t n_outputs, const oph_call_options *options,
                                              oph_error *err);

/* Checks inputs and works out the outputs. What depends on an unknown extent or rank, or on the
 * op's result, comes back as OPH_UNKNOWN. It makes a round trip only to run an op's `infer` or
 * `check`, which needs every extent, and the data of each input with `values: true`. On success,
 * the caller passes each output's `items` to free(). */
OPH_API OPH_MUST_CHECK oph_status oph_infer(oph_op *op, const oph_spec *const *inputs,
                                            size_t n_inputs, oph_spec *outputs, size_t n_outputs,
                                            const oph_call_options *options, oph_error *err);

/* Whether the op takes these inputs: OPH_INVALID_ARGUMENT says why not. out_formats may be NULL;
 * otherwise it gets a line for each choice of formats that would do, such as "x=NHWC,y=NHWC\n",
 * and the caller passes it to free(). */
OPH_API OPH_MUST_CHECK oph_status oph_op_supports(oph_op *op, const oph_spec *const *inputs,
                                                  size_t n_inputs, const oph_call_options *options,
                                                  char **out_formats, oph_error *err);

/* The code that is generated for a kernel in the op's modes, for these inputs, whose ranks must be
 * known, or with none for its sample. Nothing is compiled, and the device need not be there.
 * *out_device is NULL where there is only code for the host. The caller passes both to free(). */
OPH_API OPH_MUST_CHECK oph_status oph_op_source(oph_op *op, const oph_spec *const *inputs,
                                                size_t n_inputs, const oph_call_options *options,
                                                char **out_host, char **out_device, oph_error *err);

/* The steps of a graph, and why what is stored did not fuse. The caller passes it to free(). */
OPH_API OPH_MUST_CHECK oph_status oph_op_plan(oph_op *op, char **out_json, oph_error *err);

/* Starts a call. A connection's submitted calls to one plugin run in order.
 *
 * Inputs outside shared memory are copied before this returns; those inside must not be written
 * until the call is done. outputs is NULL, or as for oph_execute; the memory of a given output
 * or a mutable input must last until oph_wait, which may be what fills it. For tensors on a GPU it
 * first waits for the work that is on their stream. */
OPH_API OPH_MUST_CHECK oph_status oph_submit(oph_op *op, const oph_tensor *const *inputs,
                                             size_t n_inputs, oph_tensor *const *outputs,
                                             size_t n_outputs, const oph_call_options *options,
                                             oph_call **out_call, oph_error *err);

/* Waits for the call and consumes it, whatever the status. On success, outputs (as many as were
 * submitted) gets the new tensors, and the given ones in their places. If outputs is NULL, new
 * tensors are dropped. */
OPH_API OPH_MUST_CHECK oph_status oph_wait(oph_call *call, oph_tensor **outputs, oph_error *err);

/* Waits up to timeout_s, which may be 0 or INFINITY, and says whether oph_wait would now return at
 * once. Neither the time running out nor an interrupt touches the call. */
OPH_API bool oph_call_done(oph_call *call, double timeout_s);

/* Withdraws the call, or stops it if it has started. Unless it finished first, oph_wait then gives
 * OPH_CANCELLED. May run beside another thread's oph_call_done, but not beside its oph_wait. */
OPH_API void oph_cancel(oph_call *call);

/* An fd that becomes readable when submitted calls need oph_poll. It is the connection's: do not
 * read or close it, and ask again after fork. */
OPH_API OPH_MUST_CHECK oph_status oph_poll_fd(oph_connection *connection, int *out_fd,
                                              oph_error *err);

/* Moves submitted calls on and clears the fd. Returns how many are done but not yet waited for. */
OPH_API size_t oph_poll(oph_connection *connection);

/* ---- The catalogue. Each out_json may be NULL; otherwise the caller passes it to free(). ---- */

/* Readiness, plugins with their errors, and workers. Never waits for a build. */
OPH_API OPH_MUST_CHECK oph_status oph_daemon_status(oph_connection *connection, char **out_json,
                                                    oph_error *err);
/* The devices that the daemon can use, and why it has none of some kind. The first time, it waits
 * for the drivers to be asked. */
OPH_API OPH_MUST_CHECK oph_status oph_devices(oph_connection *connection, char **out_json,
                                              oph_error *err);
/* Counts of calls, errors and time for each op and version, and of reloads, crashes and memory. */
OPH_API OPH_MUST_CHECK oph_status oph_stats(oph_connection *connection, char **out_json,
                                            oph_error *err);
/* Every op and plugin, once each plugin's first build has ended. */
OPH_API OPH_MUST_CHECK oph_status oph_list(oph_connection *connection, char **out_json,
                                           oph_error *err);
/* One op: its plugin, version and schema, and the error of its plugin's newest edit, if any. */
OPH_API OPH_MUST_CHECK oph_status oph_describe(oph_connection *connection, const char *name,
                                               char **out_json, oph_error *err);

/* Sends the daemon a snapshot of a plugin, or of each in a folder, and waits until it serves.
 * With OPH_BUILD_ERROR, out_json is set too, and says how each plugin fared. */
OPH_API OPH_MUST_CHECK oph_status oph_load(oph_connection *connection, const char *path,
                                           char **out_json, oph_error *err);
/* The two halves of oph_load, for a daemon on another machine. oph_pack_plugins gives `take` each
 * plugin's name, its path, and a file that holds its pack from offset 0; all are borrowed. It stops
 * at the first plugin that cannot be read, and with OPH_CANCELLED when `take` returns false. */
typedef bool (*oph_pack_taker)(void *arg, const char *name, const char *path, int pack);
OPH_API OPH_MUST_CHECK oph_status oph_pack_plugins(oph_connection *connection, const char *path,
                                                   oph_pack_taker take, void *arg, oph_error *err);
/* Borrows `pack`. `path` is only shown, in the status and in errors. */
OPH_API OPH_MUST_CHECK oph_status oph_load_pack(oph_connection *connection, const char *name,
                                                const char *path, int pack, char **out_json,
                                                oph_error *err);
/* Removes a plugin that oph_load added. Ops that are already bound go on serving. */
OPH_API OPH_MUST_CHECK oph_status oph_unload(oph_connection *connection, const char *plugin,
                                             oph_error *err);
/* Returns a watched or loaded plugin to the version that served before, and waits until it serves.
 * That holds until its source changes, or it is loaded again. out_json gets the plugin. */
OPH_API OPH_MUST_CHECK oph_status oph_rollback(oph_connection *connection, const char *plugin,
                                               char **out_json, oph_error *err);

/* Builds a manifest (YAML or JSON text) whose ops only this connection sees; for it they hide
 * others of the same name. Defining an op again reloads it. */
OPH_API OPH_MUST_CHECK oph_status oph_define(oph_connection *connection, const char *manifest,
                                             char **out_json, oph_error *err);

/* Subscribes to the daemon's events, from now on. */
OPH_API OPH_MUST_CHECK oph_status oph_events_open(oph_connection *connection,
                                                  oph_events **out_events, oph_error *err);
/* The next event: OPH_TIMEOUT when none came, OPH_UNAVAILABLE when the daemon has gone or has
 * dropped a subscriber that fell behind. One thread at a time. */
OPH_API OPH_MUST_CHECK oph_status oph_events_next(oph_events *events, double timeout_s,
                                                  char **out_json, oph_error *err);
OPH_API void oph_events_close(oph_events *events);

#ifdef __cplusplus
}
#endif

#endif
