#include "launcher/unwind/backtrace.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/util/alloc.h"

enum { MOST_FRAMES = 1024 }; /* of an endless recursion */

struct unwinding {
    const struct address_space *space;
    json_object *registers; /* of the thread at hand */
    struct backtrace *backtrace;
};

static pid_t next_thread(Dwfl *session, void *context, void **thread_context)
{
    (void)session, (void)context, (void)thread_context;
    return 0;
}

static bool get_thread(Dwfl *session, pid_t thread, void *context, void **thread_context)
{
    (void)session, (void)thread;
    *thread_context = context;
    return true;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)session;
    return address_space_read(((struct unwinding *)context)->space, address, word, sizeof *word);
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    json_object *registers = ((struct unwinding *)context)->registers;
    json_object_object_foreach(pin_get(registers, "values"), number, value)
    {
        libdw.dwfl_thread_state_registers(thread, (int)strtol(number, NULL, 10), 1,
                                          &(Dwarf_Word){(Dwarf_Word)json_object_get_int64(value)});
    }
    libdw.dwfl_thread_state_register_pc(
        thread, (Dwarf_Word)json_object_get_int64(pin_get(registers, "pc")));
    return true;
}

static int add_frame(Dwfl_Frame *state, void *context)
{
    struct unwinding *unwinding = context;
    struct backtrace *backtrace = unwinding->backtrace;
    struct stack_frame frame;
    if (!libdw.dwfl_frame_pc(state, &frame.address, &frame.was_interrupted))
        return DWARF_CB_ABORT;
    frame.address -= !frame.was_interrupted; /* the return address may be of the next line */
    frame.mapping = address_space_find(unwinding->space, frame.address);
    backtrace->frames = xgrow(backtrace->frames, backtrace->count, sizeof frame);
    backtrace->frames[backtrace->count++] = frame;
    return backtrace->count < MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

struct backtrace *backtraces_unwind(const struct address_space *space, json_object *threads)
{
    static const Dwfl_Thread_Callbacks calls = {.next_thread = next_thread,
                                                .get_thread = get_thread,
                                                .memory_read = read_word,
                                                .set_initial_registers = set_registers};
    size_t count = json_object_array_length(threads);
    struct backtrace *backtraces = xcalloc(count, sizeof *backtraces);
    struct unwinding unwinding = {.space = space};
    Dwfl *session = address_space_session(space);
    bool is_attached = libdw.dwfl_attach_state(session, NULL, space->thread, &calls, &unwinding);
    for (size_t i = 0; is_attached && i < count; i++) {
        unwinding.registers = pin_get(json_object_array_get_idx(threads, i), "registers");
        unwinding.backtrace = &backtraces[i];
        if (unwinding.registers) /* on an error, the frames so far are still right */
            libdw.dwfl_getthread_frames(session, space->thread, add_frame, &unwinding);
    }
    libdw.dwfl_end(session);
    return backtraces;
}

#ifdef __x86_64__
/* The address that an instruction names by its last four bytes, which end at `next`; or 0. */
static uint64_t relative_target(const struct address_space *space, uint64_t next,
                                const char *opcode)
{
    char code[8];
    int32_t distance;
    size_t length = strlen(opcode);
    if (!address_space_read(space, next - length - sizeof distance, code,
                            length + sizeof distance) ||
        memcmp(code, opcode, length) != 0)
        return 0;
    memcpy(&distance, code + length, sizeof distance);
    return next + (uint64_t)distance;
}

/* A call goes through a slot of the global offset table: directly, or by way of a stub that jumps,
 * perhaps after an endbr64 and a prefix. */
uint64_t stack_frame_callee(const struct stack_frame *frame)
{
    static const unsigned stub_lengths[] = {6, 10, 11};
    if (!frame->mapping || frame->was_interrupted)
        return 0;
    const struct address_space *space = frame->mapping->space;
    uint64_t stub = relative_target(space, frame->address + 1, "\xe8"), callee;
    uint64_t slot = stub ? 0 : relative_target(space, frame->address + 1, "\xff\x15");
    for (size_t i = 0; stub && !slot && i < PIN_COUNT(stub_lengths); i++)
        slot = relative_target(space, stub + stub_lengths[i], "\xff\x25");
    return slot && address_space_read(space, slot, &callee, sizeof callee) ? callee : 0;
}
#else
uint64_t stack_frame_callee(const struct stack_frame *frame)
{
    (void)frame;
    return 0;
}
#endif
