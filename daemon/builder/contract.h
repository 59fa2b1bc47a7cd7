/* What a builder is asked, and what it answers.
 *
 * A builder finds a stream socket on OPH_PARENT_FD, receives one message, replies once and exits.
 * It dies with the thread that started it, and its compilers die with it. A failure is a reply with
 * `error`: OPH_BUILD_ERROR for a fault of the plugin, a limit that it breaks included, and
 * OPH_LIMIT_EXCEEDED for a full disk. "fd" is the message's first fd, whose offset is never used.
 *
 * Before it reads any of a plugin, it enters the sandbox that $OPHOST_SANDBOX asks for.
 *
 * `read` and `build` also take
 *     cache               a folder, which need not exist yet
 *     cache_limit_bytes   what the cache is cut down to after something was added
 *     build_seconds       for the whole job
 *     build_memory_bytes  the address space of each compiler process
 *
 * {job: "read", name, path | manifest | fd}
 *     Puts a version into the cache, and checks all of its manifest. It comes from `path`, a
 *     plugin's absolute folder or kernel file; from `manifest`, YAML or JSON text with no folder;
 *     or from a pack.
 *  -> {hash, version, group, data: [name], files: [{path, stamp}], examples,
 *      ops: [{name, schema, reentrant, first_variant, abi, args, returns, status,
 *             hooks: {infer, check, create, destroy}, signature_names: [combination],
 *             devices: {KIND: {abi to hooks, grid, block, shared_bytes, waits_for_device}}}]}
 *     and as fd the cache's pack, read-only, with a shared flock. That is the pin: the
 *     version stays in the cache while the fd is open. `version` is "HASH" or "LABEL+HASH", with 12
 *     digits of `hash`. `group`, and `abi` to `status`, are text or nil. `hooks` has the symbol of
 *     each hook that the op has, which is the same in every variant's library. `files` is empty
 *     without `path`; else it has every path that was read, or looked for and missing, with its
 *     oph_file_stamp from before. protocol/testing.h gives the form of `examples`.
 *  -> {error, files, op_names: [name], unmarked}, with as many of the ops' names as could be told.
 *     A graph that calls ops fails with `needs`, their names, until it is read with
 *     uses: [{version, op, module}], where `op` is as above. A kernel's has the number of its
 *     `module` among the reply's modules: [[{file, line, text}]].
 *     `unmarked` says that `path` is a Python file which shows no kernel, or cannot be read.
 *
 * {job: "build", name, origin, variants: [{op, variant}]} with a pack as fd
 *     `origin` is the folder to show in messages, or nil.
 *  -> {folder, builds: [{op, variant, library, symbol}], readable: [path], compile_ms}
 *     in the order asked, without the variants that this version does not have. The names in `data`
 *     are relative to `folder`. `library` is an absolute path or a soname. The reply's fd is a pin
 *     like that of `read`; it is another file than the first only if the cache was deleted.
 *     A variant whose device is not there has `error` in place of `library` and `symbol`. So has
 *     one whose types the op cannot take, and only that one's is OPH_INVALID_ARGUMENT.
 *     A kernel's first variant is *blank*: it names no types, and has neither. No call takes it.
 *     A graph's has callees: [{op, variant}], which its worker must load first.
 *     `readable` has the files and folders that a worker's sandbox must let it read.
 *
 * {job: "source", name, origin, op, variant} with a pack as fd
 *  -> {host, device}, the code that is generated for a kernel; `device` may be nil
 *     With `plan`, it gives a graph's {plan} as JSON instead.
 *
 * {job: "mark", path}
 *  -> {unmarked}
 *
 * {job: "devices", cache}
 *  -> {json}, as oph_devices gives it
 *
 * {job: "store", destination, held} with a pack as fd
 *     Copies the pack there, durably and atomically, and makes the folders on the way. The pack
 *     that it replaces stays, under OPH_BEFORE_SUFFIX. In a rollback none does, and the hash `held`
 *     is written under OPH_HELD_SUFFIX; otherwise that file is removed.
 *  -> {}
 *
 * {job: "pack", name, path} with a writable memfd as fd
 *     As `read`, but writes the pack into the fd, and touches no cache.
 *  -> {hash, version, files} or {error, files, op_names, unmarked}
 *
 * {job: "header", path}
 *     Reads only the manifest and its kernels, so the other files that it names need not exist yet.
 *  -> {header}, which is C text
 *
 * {job: "examples", path}
 *     Reads as little as `header`.
 *  -> {ops, examples, sanitizer}, which is the path of AddressSanitizer's library, or nil
 *
 * {job: "prebuild", origin, path, targets: [name], precise, deterministic, destination}
 *     with an empty memfd as fd, and the keys that `build` also takes
 *     Builds every variant for each target, by default `native`, and writes a built plugin into the
 *     fd, as a pack. `build_seconds` is for each variant. `destination` is only looked at.
 *  -> {targets: [name], devices: [kind], builds: a count}
 *
 * {job: "unpack", destination} with a built plugin's pack as fd
 *     Writes its files into that folder, and replaces none that an earlier `unpack` did not write.
 *  -> {}
 */
#ifndef OPH_BUILDER_CONTRACT_H
#define OPH_BUILDER_CONTRACT_H

#include "protocol/base.h"

/* For a request that leaves them out. */
#define OPH_DEFAULT_CACHE_LIMIT_BYTES (2 * OPH_GIB)
#define OPH_DEFAULT_BUILD_SECONDS 300
#define OPH_DEFAULT_BUILD_MEMORY_BYTES (4 * OPH_GIB)

#define OPH_BEFORE_SUFFIX ".before"
#define OPH_HELD_SUFFIX ".held"
/* Before the name of a compiled function in the native form, so that no library has its symbol. */
#define OPH_NATIVE_PREFIX "oph_native_"

#define OPH_MAX_MANIFEST_BYTES OPH_MIB
#define OPH_MAX_VERSION_BYTES (2 * OPH_GIB)
#define OPH_MAX_VERSION_FILES 20000
#define OPH_MAX_VERSION_LABEL 48
#define OPH_VERSION_HASH_DIGITS 12

enum oph_hook {
    OPH_HOOK_INFER,
    OPH_HOOK_CHECK,
    OPH_HOOK_CREATE,
    OPH_HOOK_DESTROY,
    OPH_HOOK_COUNT
};

/* Its key in a manifest, and in an op's `hooks`. */
static inline const char *oph_hook_key(enum oph_hook hook)
{
    static const char *const keys[OPH_HOOK_COUNT] = {[OPH_HOOK_INFER] = "infer",
                                                     [OPH_HOOK_CHECK] = "check",
                                                     [OPH_HOOK_CREATE] = "create",
                                                     [OPH_HOOK_DESTROY] = "destroy"};
    return keys[hook];
}

#endif
