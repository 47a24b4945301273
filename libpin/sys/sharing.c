#include "libpin/sys/sharing.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

const struct pin_cma_words pin_cma_words[] = {
    [PIN_CMA_YAMA] = {"Yama forbids it", "have root run 'sysctl kernel.yama.ptrace_scope=0'"},
    [PIN_CMA_SECCOMP] = {"a seccomp filter forbids process_vm_readv",
                         "start the container with --cap-add=SYS_PTRACE"},
    [PIN_CMA_OTHER] = {"the kernel refuses process_vm_readv",
                       "see that the program is not setuid, and look for denials of SELinux "
                       "or AppArmor"},
    [PIN_CMA_NAMESPACES] = {"each is in a user namespace of its own",
                            "run them in one, such as an instance of apptainer"},
};

struct pin_shm pin_shm_read(const char *folder)
{
    struct statvfs info;
    if (statvfs(folder, &info) < 0)
        return (struct pin_shm){0};
    return (struct pin_shm){(int64_t)(info.f_blocks * info.f_frsize),
                            (int64_t)(info.f_bavail * info.f_frsize)};
}

bool pin_shm_is_scant(struct pin_shm shm)
{
    return shm.total > 0 && shm.available <= PIN_SCANT_SHM;
}

/* A rank that dies of it may give a few pages back. */
bool pin_shm_is_full(struct pin_shm shm)
{
    return shm.available < MIN(shm.total / 8, 1 << 20);
}

static bool can_read(pid_t process)
{
    static char original = 1;
    char copy;
    return process_vm_readv(process, &(struct iovec){&copy, 1}, 1, &(struct iovec){&original, 1}, 1,
                            0) == 1;
}

/* A process may always read itself, unless a filter is in the way. Yama's first level lets it read
 * its child, just as libraries get past that level by naming their readers. */
static enum pin_cma_ban try_in_child(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (!can_read(getpid()))
        return prctl(PR_GET_SECCOMP) > 0 ? PIN_CMA_SECCOMP : PIN_CMA_OTHER;
    int ends[2];
    pid_t target = pipe(ends) == 0 ? fork() : -1;
    if (target == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], &(char){0}, 1));
    }
    if (target < 0)
        return PIN_CMA_ALLOWED;
    bool is_allowed = can_read(target);
    close(ends[1]);
    waitpid(target, NULL, 0);
    return is_allowed ? PIN_CMA_ALLOWED : PIN_CMA_OTHER;
}

int pin_yama_scope(void)
{
    char scope[16] = "";
    pin_read_textf(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope");
    return (int)strtol(scope, NULL, 10);
}

enum pin_cma_ban pin_cma_probe(void)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit((int)try_in_child());
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return PIN_CMA_ALLOWED;
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGSYS ? PIN_CMA_SECCOMP : PIN_CMA_ALLOWED;
    enum pin_cma_ban ban = MIN(WEXITSTATUS(status), PIN_CMA_OTHER);
    return ban == PIN_CMA_OTHER && pin_yama_scope() > 1 ? PIN_CMA_YAMA : ban;
}
