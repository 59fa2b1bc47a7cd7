/* Walks a crashing thread's stack. Names and lines are left to the tracer, in a sound process. */
#include "stack_walk.h"

#include "contract.h"
#include "guard.h"

#include <dlfcn.h>
#include <endian.h>
#include <link.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unwind.h>

/* A stack that has overflowed has too many frames to walk. */
#define MAX_STEPS 1024
#define GIVE_UP_SECONDS 1
#define MAX_MESSAGE_BYTES (64 * OPH_KIB)

static struct frame {
    const struct link_map *library; /* NULL for an address in none */
    uintptr_t address;
    unsigned count; /* above 1 in a recursion */
} frames[OPH_MAX_FRAMES];
static size_t n_frames, n_steps, n_above_worker;
static bool is_past_handler, is_cut;

static struct link_map *program;
static int fatal_signal;
static sigjmp_buf escape;

static struct {
    uint32_t header;
    char bytes[MAX_MESSAGE_BYTES];
    uint32_t size;
} message;

void oph_stack_walk_init(void)
{
    dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &program);
}

/* No library is ever closed, so the loader's list needs no lock. Code lies below `l_ld`. */
static const struct link_map *library_at(uintptr_t address)
{
    const struct link_map *found = NULL;
    for (const struct link_map *map = program; map; map = map->l_next)
        if (map->l_addr <= address && (!found || map->l_addr > found->l_addr))
            found = map;
    return found && address < (uintptr_t)found->l_ld ? found : NULL;
}

#ifdef DLFO_EH_SEGMENT_TYPE
static int find_tables(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *arg)
{
    struct dl_find_object *object = arg;
    uintptr_t address = (uintptr_t)object->dlfo_map_start - info->dlpi_addr;
    bool is_here = false;
    object->dlfo_eh_frame = NULL;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        is_here |= part->p_type == PT_LOAD && address - part->p_vaddr < part->p_memsz;
        if (part->p_type == DLFO_EH_SEGMENT_TYPE)
            object->dlfo_eh_frame = (void *)(info->dlpi_addr + part->p_vaddr);
    }
    return is_here;
}

/* What the unwinder needs of _dl_find_object, which alone would tie a wheel to glibc 2.35. */
int oph_find_object(void *address, struct dl_find_object *object) __asm__("__wrap__dl_find_object");
int oph_find_object(void *address, struct dl_find_object *object)
{
    *object = (struct dl_find_object){.dlfo_map_start = address};
    return dl_iterate_phdr(find_tables, object) ? 0 : -1;
}
#endif

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context,
                                      __attribute__((unused)) void *arg)
{
    int was_interrupted;
    uintptr_t address = _Unwind_GetIPInfo(context, &was_interrupted);
    is_past_handler |= was_interrupted;
    if (!is_past_handler || !address)
        return _URC_NO_REASON;
    address -= !was_interrupted; /* a return address may belong to the next line */
    const struct link_map *library = library_at(address);
    if (library == program || (library && strstr(library->l_name, "/libffi")))
        n_above_worker = n_frames;
    else if (n_frames && frames[n_frames - 1].address == address)
        frames[n_frames - 1].count++;
    else
        frames[n_frames++] = (struct frame){library, address, 1};
    is_cut = n_frames == OPH_MAX_FRAMES || ++n_steps == MAX_STEPS;
    return is_cut ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static int append(__attribute__((unused)) void *arg, const char *bytes, size_t size)
{
    if (size <= sizeof message.bytes && message.size <= sizeof message.bytes - size)
        memcpy(message.bytes + message.size, bytes, size);
    message.size += (uint32_t)size;
    return 0;
}

static void pack_text(msgpack_packer *packer, const char *text)
{
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

static void send_frames(void)
{
    msgpack_packer packer = {NULL, append};
    /* Below the worker's last frame there is only the start of its thread. */
    size_t count = is_cut || !n_above_worker ? n_frames : n_above_worker;
    msgpack_pack_map(&packer, 2);
    pack_text(&packer, "cut");
    (is_cut ? msgpack_pack_true : msgpack_pack_false)(&packer);
    pack_text(&packer, "frames");
    msgpack_pack_array(&packer, count);
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        msgpack_pack_map(&packer, 3);
        pack_text(&packer, "library");
        pack_text(&packer, frame->library ? frame->library->l_name : "");
        pack_text(&packer, "address");
        msgpack_pack_int64(
            &packer, (int64_t)(frame->address - (frame->library ? frame->library->l_addr : 0)));
        pack_text(&packer, "count");
        msgpack_pack_uint32(&packer, frame->count);
    }
    message.header = htobe32(message.size);
    if (count && message.size <= sizeof message.bytes)
        oph_send_some(OPH_PARENT_FD, &message, sizeof message.header + message.size, NULL, 0);
}

static void give_up(__attribute__((unused)) int number)
{
    sigset_t none;
    sigemptyset(&none);
    signal(fatal_signal, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    raise(fatal_signal);
}

#if defined(__x86_64__)
static greg_t *volatile moved_registers;

/* A call through a bad pointer leaves no code to unwind from, but its caller is on the stack. */
static void back_out_of_bad_call(ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    if (fatal_signal == SIGSEGV && registers[REG_CR2] == registers[REG_RIP]) {
        registers[REG_RIP] = *(const greg_t *)registers[REG_RSP] - 1;
        registers[REG_RSP] += sizeof(greg_t);
        moved_registers = registers;
    }
}

/* For a core dump. */
static void put_registers_back(void)
{
    if (moved_registers) {
        moved_registers[REG_RIP] = moved_registers[REG_CR2];
        moved_registers[REG_RSP] -= sizeof(greg_t);
    }
}
#else
#define back_out_of_bad_call(context) ((void)(context))
#define put_registers_back() ((void)0)
#endif

static void walk(ucontext_t *context)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGSEGV);
    sigaddset(&wanted, SIGBUS);
    sigaddset(&wanted, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up, .sa_flags = SA_ONSTACK}, NULL);
    alarm(GIVE_UP_SECONDS);
    pthread_sigmask(SIG_UNBLOCK, &wanted, NULL);
    back_out_of_bad_call(context);
    _Unwind_Backtrace(take_frame, NULL);
}

void oph_stack_walk_report(int number, void *context)
{
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    static _Thread_local volatile bool is_walking;
    if (is_walking)
        siglongjmp(escape, 1);
    /* Relaxed, since the others read nothing that the first writes. */
    if (atomic_flag_test_and_set_explicit(&is_taken, memory_order_relaxed))
        for (;;)
            pause();
    fatal_signal = number;
    if (!sigsetjmp(escape, 1)) {
        is_walking = true;
        walk(context);
    }
    is_walking = false;
    put_registers_back();
    send_frames();
}

void oph_stack_walk_need_signal_stack(void)
{
    static _Thread_local bool has_looked;
    stack_t stack;
    if (OPH_LIKELY(has_looked))
        return;
    has_looked = true;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    void *memory = mmap(NULL, OPH_SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED)
        sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = OPH_SIGNAL_STACK_BYTES}, NULL);
}
