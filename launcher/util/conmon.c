#include "launcher/util/conmon.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/util/proctree.h"

enum { REMOVAL_MS = 4000, LOOK_MS = 10 };

static bool runs(pid_t pid, const char *command)
{
    struct pin_proc proc;
    return pin_proc_read(pid, &proc) == 0 && proc.state != 'Z' && !strcmp(proc.command, command);
}

bool conmon_is(pid_t pid)
{
    return runs(pid, "conmon");
}

static bool has_another_root(pid_t pid)
{
    char path[32];
    struct stat theirs, ours;
    snprintf(path, sizeof path, "/proc/%d/root", pid);
    return stat(path, &theirs) == 0 && stat("/", &ours) == 0 &&
           (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
}

bool conmon_is_pause(pid_t pid)
{
    char words[64] = "";
    if (!runs(pid, "catatonit"))
        return runs(pid, "podman pause");
    pin_read_textf(words, sizeof words - 1, "/proc/%d/cmdline", pid);
    return strcmp(words + strlen(words) + 1, "-P") == 0 && !has_another_root(pid);
}

pid_t conmon_container(pid_t pid)
{
    FILE *children = conmon_is(pid) ? pin_proc_children(pid, pid) : NULL;
    pid_t child;
    while ((child = pin_proc_next_child(children)) && !has_another_root(child))
        continue;
    if (children)
        fclose(children);
    return child;
}

/* While conmon is stopped it reaps no child, so their ids stay theirs. A podman among them is
 * already removing the container. False if it is out of reach, as after sudo. */
static bool kill_container(pid_t conmon)
{
    if (kill(conmon, SIGSTOP) < 0)
        return false;
    waitid(P_PID, (id_t)conmon, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT);
    FILE *children = pin_proc_children(conmon, conmon);
    for (pid_t child; (child = pin_proc_next_child(children));) {
        if (!runs(child, "podman") && !conmon_is(child))
            kill(child, SIGKILL);
    }
    if (children)
        fclose(children);
    kill(conmon, SIGCONT);
    return true;
}

/* Returns whether any conmon is left. */
static bool kill_containers(const pid_t *children)
{
    bool any = false;
    for (; *children; children++)
        any |= conmon_is(*children) && kill_container(*children);
    return any;
}

/* In the host's pid namespace, what a container's first process leaves falls to its conmon. */
void conmon_end_containers(void)
{
    pid_t *children = proctree_children();
    int64_t deadline = pin_now() + REMOVAL_MS;
    while (kill_containers(children) && pin_now() < deadline)
        usleep(LOOK_MS * 1000);
    free(children);
}
