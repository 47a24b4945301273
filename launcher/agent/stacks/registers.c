#include "launcher/agent/stacks/registers.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "launcher/util/alloc.h"

/* Where the kernel's NT_PRSTATUS has the program counter, and each of DWARF's first registers. */
#if defined __x86_64__
enum { PC_AT = 16, NREGISTERS = 17, STACK_POINTER = 7 };
#define REGISTER_AT(n) ((size_t[]){10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16}[n])
#elif defined __aarch64__
enum { PC_AT = 32, NREGISTERS = 32, STACK_POINTER = 31 };
#define REGISTER_AT(n) (n)
#elif defined __powerpc64__
enum { PC_AT = 32, NREGISTERS = 32, STACK_POINTER = 1, LINK_AT = 36, LINK_REGISTER = 65 };
#define REGISTER_AT(n) (n)
#else
enum { PC_AT, NREGISTERS = 0, STACK_POINTER = 0 };
#define REGISTER_AT(n) (n)
#endif

enum { MOST_WORDS = 64 };

static bool read_words(pid_t thread, uint64_t words[MOST_WORDS])
{
    struct iovec room = {words, MOST_WORDS * sizeof *words};
    return NREGISTERS > 0 && ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &room) == 0 &&
           room.iov_len > PC_AT * sizeof *words; /* less is a 32-bit program's */
}

static void put_value(json_object **values, int number, uint64_t value)
{
    char key[8];
    snprintf(key, sizeof key, "%d", number);
    pin_json_put(values, key, pin_json_int(value));
}

json_object *registers_of_stopped(pid_t thread)
{
    uint64_t words[MOST_WORDS];
    if (!read_words(thread, words))
        return NULL;
    json_object *values = json_object_new_object();
    for (int number = 0; number < NREGISTERS; number++)
        put_value(&values, number, words[REGISTER_AT(number)]);
#ifdef __powerpc64__
    put_value(&values, LINK_REGISTER, words[LINK_AT]);
#endif
    return must(PIN_OBJECT({"pc", pin_json_int(words[PC_AT])}, {"values", values}));
}

/* The file ends in those two, or says "running". */
json_object *registers_of_sleeping(pid_t thread)
{
    char text[256];
    pin_read_textf(text, sizeof text, "/proc/%d/syscall", thread);
    char *pc = strrchr(text, ' '), *sp = pc ? memrchr(text, ' ', (size_t)(pc - text)) : NULL;
    if (!sp || NREGISTERS == 0)
        return NULL;
    json_object *values = json_object_new_object();
    put_value(&values, STACK_POINTER, strtoull(sp, NULL, 16));
    return must(PIN_OBJECT({"pc", pin_json_int(strtoull(pc, NULL, 16))}, {"values", values}));
}

#ifdef __x86_64__
#include <sys/user.h>

/* Those that signal(7) names, which have done nothing when they fail so. */
static bool can_be_repeated(unsigned long long call)
{
    enum { EPOLL_PWAIT2 = 441 };
    static const unsigned calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  EPOLL_PWAIT2, SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_accept,   SYS_accept4,         SYS_read,
        SYS_readv,      SYS_recvfrom,     SYS_recvmsg,  SYS_recvmmsg,        SYS_write,
        SYS_writev,     SYS_sendto,       SYS_sendmsg,  SYS_sendmmsg};
    for (size_t i = 0; i < PIN_COUNT(calls); i++) {
        if (calls[i] == call)
            return true;
    }
    return false;
}

void registers_restart_call(pid_t thread)
{
    enum { KERNEL_ERESTARTNOHAND = 514 };
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) < 0 ||
        (long long)registers.rax != -EINTR || !can_be_repeated(registers.orig_rax))
        return;
    registers.rax = (unsigned long long)-KERNEL_ERESTARTNOHAND;
    ptrace(PTRACE_SETREGS, thread, NULL, &registers);
}
#else
/* Elsewhere the kernel has decided by the time of the stop. */
void registers_restart_call(pid_t thread)
{
    (void)thread;
}
#endif
