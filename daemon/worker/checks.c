/* Gives each tensor pages of its own, between two that cannot be touched. */
#include "checks.h"

#include "arguments.h"
#include "guard.h"
#include "protocol/testing.h"
#include "sanitizer.h"
#include "staging.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#define GUARD_BYTES OPH_MIB
#define DEVICE_ALIGNMENT 128
#define CANARY 0xc7

bool oph_checks_are_on;

struct guarded {
    const struct oph_schema_tensor *declared;
    bool is_input;
    oph_tensor *tensor;
    char *original, *data;
    size_t size_bytes;
    char *pages; /* with a guard on each side */
    size_t pages_bytes;
};

static struct guarded guarded[OPH_MAX_CALL_TENSORS];
static size_t n_guarded;
static unsigned char poison = OPH_POISON;
static struct sigaction next_action;

void oph_checks_start(char **argv)
{
    const char *library = getenv(OPH_TESTING_VARIABLE);
    oph_checks_are_on = library != NULL;
    if (library && *library)
        oph_sanitizer_start(library, argv);
}

static bool is_read_only(const struct guarded *item)
{
    return item->is_input && !item->declared->mutable && !item->declared->clobber;
}

/* `code` is where the op did it, or NULL. */
static __attribute__((noreturn)) void report(const struct guarded *item, const char *verb,
                                             const char *address, void *code)
{
    char text[1024], place[OPH_PLACE_SIZE];
    ptrdiff_t offset = address - item->data;
    const char *how = offset < 0                           ? "before the start of"
                      : (size_t)offset >= item->size_bytes ? "past the end of"
                                                           : "to";
    oph_sanitizer_place(code, place);
    snprintf(text, sizeof text, "the op %s %s %s \"%s\", at byte %td of %zu%s", verb, how,
             item->is_input ? "input" : "output", item->declared->name, offset, item->size_bytes,
             place);
    oph_guard_die(text);
}

static void on_fault(int number, siginfo_t *info, __attribute__((unused)) void *context)
{
#ifdef __x86_64__
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const char *verb = registers[REG_ERR] & 2 ? "wrote" : "read";
    void *code = (void *)registers[REG_RIP];
#else
    const char *verb = "reached";
    void *code = NULL;
#endif
    const char *address = info->si_addr;
    for (const struct guarded *item = guarded; item < guarded + n_guarded; item++)
        if (address >= item->pages - GUARD_BYTES &&
            address < item->pages + item->pages_bytes + GUARD_BYTES)
            report(item, verb, address, code);
    /* A true fault comes again as soon as this returns. */
    sigaction(number, &next_action, NULL);
    if (info->si_code <= 0)
        raise(number);
}

void oph_checks_catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (oph_checks_are_on)
        sigaction(SIGSEGV, &action, &next_action);
}

/* On the CPU the data ends where the guard begins. A device shares memory only if that is aligned,
 * and its driver may want to write to it, so there the canaries and a comparison must do. */
static oph_status guard(struct guarded *item, bool is_staged, oph_error *err)
{
    size_t size = item->size_bytes;
    item->pages_bytes = oph_round_up(size, (size_t)getpagesize());
    char *all = mmap(NULL, item->pages_bytes + 2 * GUARD_BYTES, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED)
        return oph_error_no_memory(err);
    item->pages = all + GUARD_BYTES;
    if (mprotect(item->pages, item->pages_bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(all, item->pages_bytes + 2 * GUARD_BYTES);
        return oph_error_no_memory(err);
    }
    size_t alignment = is_staged                                 ? DEVICE_ALIGNMENT
                       : oph_dtype_is_bytes(item->tensor->dtype) ? sizeof(int64_t)
                                                                 : 1;
    item->data = item->pages + item->pages_bytes - oph_round_up(size, alignment);
    memset(item->pages, CANARY, item->pages_bytes);
    if (!item->is_input)
        memset(item->data, poison, size);
    else if (size)
        memcpy(item->data, item->original, size);
    if (is_read_only(item) && !is_staged)
        mprotect(item->pages, item->pages_bytes, PROT_READ);
    item->tensor->data = item->data;
    n_guarded++;
    return OPH_OK;
}

/* The strings of an output are put through a function that minds its room. */
static bool can_guard(const oph_tensor *tensor, bool is_input)
{
    if (oph_dtype_is_bytes(tensor->dtype))
        return is_input;
    size_t below, span;
    return !oph_size(tensor) || oph_dtype_is_packed(tensor->dtype) ||
           (oph_strided_span(tensor, &below, &span) && !below &&
            span == oph_tensor_size_bytes(tensor));
}

static oph_status guard_all(const struct oph_frame *frame, oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = 0; i < frame->entry->n_tensors; i++) {
        const oph_tensor *tensor = schema->tensors[i].inplace ? NULL : frame->tensors[i];
        for (size_t k = 0; tensor && k < oph_tensor_item_count(tensor); k++) {
            oph_tensor *item = (oph_tensor *)&oph_tensor_items(tensor)[k];
            if (!can_guard(item, i < schema->n_inputs))
                continue;
            guarded[n_guarded] =
                (struct guarded){&schema->tensors[i], i < schema->n_inputs, item, item->data,
                                 .size_bytes = oph_tensor_size_bytes(item)};
            OPH_TRY(guard(&guarded[n_guarded], frame->entry->is_staged, err));
        }
    }
    return OPH_OK;
}

static void inspect(const struct guarded *item)
{
    for (const char *at = item->pages; at < item->pages + item->pages_bytes; at++) {
        bool is_data = at >= item->data && at < item->data + item->size_bytes;
        if (is_data ? is_read_only(item) && *at != item->original[at - item->data]
                    : *at != (char)CANARY)
            report(item, "wrote", at, NULL);
    }
}

static void unguard_all(void)
{
    for (; n_guarded; n_guarded--) {
        const struct guarded *item = &guarded[n_guarded - 1];
        inspect(item);
        if (!is_read_only(item) && item->size_bytes)
            memcpy(item->original, item->data, item->size_bytes);
        item->tensor->data = item->original;
        munmap(item->pages - GUARD_BYTES, item->pages_bytes + 2 * GUARD_BYTES);
    }
}

oph_status oph_checks_compute(struct oph_frame *frame,
                              oph_status (*compute)(struct oph_frame *, oph_error *),
                              oph_error *err)
{
    bool is_staged = frame->entry->is_staged;
    /* A driver frees its memory when it pleases. */
    oph_sanitizer_look_for_leak(!is_staged);
    poison = (unsigned char)~poison;
    frame->slot = NULL; /* the next call must not take over these arguments */
    oph_status status = guard_all(frame, err);
    if (status == OPH_OK && !is_staged)
        status = oph_arguments_prepare(frame, err);
    status = status ?: compute(frame, err);
    unguard_all();
    return status;
}

oph_status oph_checks_poison_placed(struct oph_frame *frame, oph_error *err)
{
    char element[16];
    memset(element, poison, sizeof element);
    for (const struct guarded *item = guarded; item < guarded + n_guarded; item++)
        if (!item->is_input)
            OPH_TRY(oph_staging_fill(frame, item->tensor, element, err)
                        ?: oph_staging_settle(frame, err));
    return OPH_OK;
}
