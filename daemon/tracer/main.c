/* ophost-tracer: puts a crashed worker's frames into words, and exits. It has the sandbox of that
 * worker, which chose the files. On OPH_PARENT_FD:
 *
 * {crash, readable: [path], folders: [{copy, original}]}
 *     `crash` is the worker's message. A file under `copy` is shown as under `original`.
 *  -> {backtrace}, with a newline before each line
 */
#include "daemon/sandbox/sandbox.h"
#include "daemon/worker/contract.h"
#include "protocol/requests.h"
#include "symbols.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/time.h>

/* Of CPU time, so that a busy machine still gets whole backtraces. */
#ifdef OPH_SANITIZED
#define BUDGET_US 500000
#else
#define BUDGET_US 25000
#endif
#define MAX_NAME_BYTES 120
#define CUT_MARK "\n  ..."

static struct frame {
    const char *library;
    uint64_t address;
    long long count;
    size_t n_places;
    struct oph_place places[OPH_MAX_INLINED];
} frames[OPH_MAX_FRAMES];
static size_t n_frames;

static struct oph_message request;
/* The best reply so far, which a handler on this thread may send at any moment. */
static struct oph_writer drafts[2];
static const struct oph_writer *_Atomic best;

static void print_file(FILE *out, const char *file)
{
    msgpack_object_array folders = oph_get_array(&request.root, "folders");
    for (uint32_t i = 0; i < folders.size; i++) {
        const char *copy = oph_get_str(&folders.ptr[i], "copy");
        if (copy && strncmp(file, copy, strlen(copy)) == 0 && file[strlen(copy)] == '/') {
            fputs(oph_get_str(&folders.ptr[i], "original") ?: "", out);
            file += strlen(copy);
            break;
        }
    }
    fputs(file, out);
}

static void print_frame(FILE *out, const struct frame *frame)
{
    for (size_t i = 0; i < OPH_MAX(frame->n_places, 1); i++) {
        const struct oph_place *place = &frame->places[i];
        fprintf(out, "\n  at %.*s (", MAX_NAME_BYTES, place->function ?: "??");
        if (place->file) {
            print_file(out, place->file);
            fprintf(out, ":%d)", place->line);
        } else {
            fprintf(out, "%s%s0x%llx)", basename(frame->library), *frame->library ? "+" : "",
                    (unsigned long long)frame->address);
        }
    }
    if (frame->count > 1)
        fprintf(out, ", %lld times", frame->count);
}

static void write_draft(void)
{
    OPH_AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return;
    for (size_t i = 0; i < n_frames; i++)
        print_frame(out, &frames[i]);
    fputs(oph_get_bool(oph_get(&request.root, "crash"), "cut") ? CUT_MARK : "", out);
    if (fclose(out) != 0)
        return;
    if (size >= OPH_BACKTRACE_SIZE)
        stpcpy(memrchr(text, '\n', OPH_BACKTRACE_SIZE - sizeof CUT_MARK), CUT_MARK);
    struct oph_writer *draft = &drafts[best == drafts];
    oph_writer_fini(draft);
    oph_writer_init(draft);
    oph_put_str(draft, "backtrace", text);
    if (oph_writer_finish(draft, NULL) == OPH_OK)
        best = draft;
}

/* Also when the time is up, or a damaged file has made elfutils crash. */
__attribute__((noreturn)) static void answer(__attribute__((unused)) int number)
{
    const struct oph_writer *reply = best;
    _exit(!reply || write(OPH_PARENT_FD, reply->buffer.data, reply->buffer.size) < 0);
}

static void keep_budget(void)
{
    static const int signals[] = {SIGPROF, SIGSEGV, SIGBUS, SIGABRT};
    for (size_t i = 0; i < OPH_COUNT(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = answer}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = BUDGET_US}, NULL);
}

static void read_frames(void)
{
    msgpack_object_array given = oph_get_array(oph_get(&request.root, "crash"), "frames");
    for (; n_frames < OPH_MIN(given.size, OPH_MAX_FRAMES); n_frames++) {
        const msgpack_object *frame = &given.ptr[n_frames];
        frames[n_frames] = (struct frame){.library = oph_get_str(frame, "library") ?: "",
                                          .address = (uint64_t)oph_get_int(frame, "address", 0),
                                          .count = oph_get_int(frame, "count", 1)};
    }
}

/* Lines come first, since they are the op's, and a large library's symbols are slow to search. */
static void name_frames(void)
{
    for (struct frame *frame = frames; frame < frames + n_frames; frame++) {
        frame->n_places = oph_symbols_find_places(frame->library, frame->address, frame->places);
        if (frame->n_places)
            write_draft();
    }
    for (struct frame *frame = frames; frame < frames + n_frames; frame++) {
        if (frame->places[0].function)
            continue;
        frame->places[0].function = oph_symbols_find_name(frame->library, frame->address);
        write_draft();
    }
}

static oph_status confine(oph_error *err)
{
    msgpack_object_array paths = oph_get_array(&request.root, "readable");
    OPH_AUTO_FREE const char **readable = calloc(paths.size + 1, sizeof *readable);
    if (!readable)
        return oph_error_no_memory(err);
    for (uint32_t i = 0; i < paths.size; i++)
        readable[i] = oph_as_str(&paths.ptr[i]) ?: "";
    return oph_sandbox_enter(
        &(struct oph_rights){OPH_ROLE_WORKER, readable, paths.size, .file_bytes = OPH_MIB}, err);
}

int main(void)
{
    if (fcntl(OPH_PARENT_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("ophost-tracer is started by ophostd, not by hand\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (oph_message_receive(OPH_PARENT_FD, -1, &request, NULL, NULL) != OPH_OK)
        return 1;
    read_frames();
    write_draft();
    keep_budget();
    if (confine(NULL) == OPH_OK)
        name_frames();
    /* A timer must not send it a second time. */
    signal(SIGPROF, SIG_IGN);
    answer(0);
}
