#include "launcher/unwind/backtrace.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/alloc.h"

enum { MOST_FRAMES = 1024 }; /* of an endless recursion */

struct unwinding {
    const struct address_space *space;
    json_object *registers; /* of the thread at hand */
    struct backtrace *backtrace;
    json_object *caller; /* the registers with which to go on after a wild call, or NULL */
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

#ifdef __x86_64__
/* After a call through a bad pointer, the return address is still on top of the stack, where libdw
 * would not look. Returns the registers as they were in that call, or NULL. */
static json_object *undo_wild_call(const struct address_space *space, Dwfl_Frame *state)
{
    enum { STACK_POINTER = 7, NREGISTERS = 16 };
    Dwarf_Word top, next;
    if (!libdw.dwfl_frame_reg || libdw.dwfl_frame_reg(state, STACK_POINTER, &top) != 0 ||
        !address_space_read(space, top, &next, sizeof next) || !address_space_find(space, next))
        return NULL;
    json_object *values = json_object_new_object();
    for (unsigned number = 0; number < NREGISTERS; number++) {
        char key[8];
        Dwarf_Word value = top + sizeof next;
        snprintf(key, sizeof key, "%u", number);
        if (number == STACK_POINTER || libdw.dwfl_frame_reg(state, number, &value) == 0)
            pin_json_put(&values, key, pin_json_int(value));
    }
    return must(PIN_OBJECT({"pc", pin_json_int(next - 1)}, {"values", values}));
}
#else
/* The return address is in a register. */
static json_object *undo_wild_call(const struct address_space *space, Dwfl_Frame *state)
{
    (void)space, (void)state;
    return NULL;
}
#endif

static int add_frame(Dwfl_Frame *state, void *context)
{
    struct unwinding *unwinding = context;
    struct backtrace *backtrace = unwinding->backtrace;
    struct stack_frame frame;
    if (!libdw.dwfl_frame_pc(state, &frame.address, &frame.was_interrupted))
        return DWARF_CB_ABORT;
    frame.address -= !frame.was_interrupted; /* the return address may be of the next line */
    frame.mapping = address_space_find(unwinding->space, frame.address);
    if (unwinding->caller) { /* libdw takes it for the innermost */
        frame.was_interrupted = false;
        unwinding->caller = NULL;
    } else if (frame.was_interrupted && !frame.mapping) {
        unwinding->caller = undo_wild_call(unwinding->space, state);
    }
    backtrace->frames = xgrow(backtrace->frames, backtrace->count, sizeof frame);
    backtrace->frames[backtrace->count++] = frame;
    return backtrace->count < MOST_FRAMES && !unwinding->caller ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* On an error, the frames so far are still right. */
static void unwind_thread(Dwfl *session, struct unwinding *unwinding, json_object *registers)
{
    unwinding->caller = NULL;
    while (registers) {
        unwinding->registers = registers;
        libdw.dwfl_getthread_frames(session, unwinding->space->thread, add_frame, unwinding);
        registers = unwinding->caller == registers ? NULL : unwinding->caller;
    }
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
        unwinding.backtrace = &backtraces[i];
        unwind_thread(session, &unwinding,
                      pin_get(json_object_array_get_idx(threads, i), "registers"));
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
