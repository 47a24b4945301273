/* Runs a command in which close() of one file fails with EDQUOT, as it does on NFS over quota.
 * usage: failing_close FILE COMMAND... */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int intercept_close(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                        &(struct sock_fprog){sizeof filter / sizeof *filter, filter});
}

/* Only once something has been written to it. */
static void answer(int listener, const char *file)
{
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/fd/%d", call.pid, (int)call.data.args[0]);
    struct stat closed, wanted;
    struct seccomp_notif_resp reply = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (stat(path, &closed) == 0 && stat(file, &wanted) == 0 && closed.st_dev == wanted.st_dev &&
        closed.st_ino == wanted.st_ino && closed.st_size > 0)
        reply = (struct seccomp_notif_resp){.id = call.id, .error = -EDQUOT};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

int main(int argc, char **argv)
{
    int listener = argc > 2 ? intercept_close() : -1, status = 0;
    pid_t child = listener < 0 ? -1 : fork();
    if (child == 0)
        execvp(argv[2], argv + 2);
    if (child <= 0) {
        perror("failing_close");
        _exit(2);
    }
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 10) > 0)
            answer(listener, argv[1]);
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 2); /* nobody would answer a close() now */
}
