#include "libpin/client/start.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libpin/client/rundir.h"
#include "libpin/sys/proc.h"

static bool find_near(const char *file, const char *relative, char path[PATH_MAX])
{
    const char *slash = strrchr(file, '/');
    if (!slash)
        return false;
    snprintf(path, PATH_MAX, "%.*s/%s", (int)(slash - file), file, relative);
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

/* A multiarch folder is one deeper than lib or lib64. Any higher, pind might not be ours. */
static bool find_in_prefix(const char *library, char path[PATH_MAX])
{
    return find_near(library, "../bin/pind", path) ||
           (fnmatch("*/lib/*-linux-*/libpin.so*", library, 0) == 0 &&
            find_near(library, "../../bin/pind", path));
}

/* The pind of this installation, wherever that was moved: in the prefix of the shared library, or
 * beside Pin's own programs, which have libpin built in. Failing that, the one on PATH. */
const char *pin_find_daemon(char path[PATH_MAX])
{
    static const char in_this_object;
    char program[PATH_MAX];
    Dl_info library;
    if (dladdr(&in_this_object, &library) && strstr(library.dli_fname, "/libpin.so"))
        return find_in_prefix(library.dli_fname, path) ? path : "pind";
    return pin_proc_program(0, program) == 0 && find_near(program, "pind", path) ? path : "pind";
}

static int spawn_daemon(int dir, int report, struct pin_error *err)
{
    char path[PATH_MAX];
    const char *argv[] = {pin_find_daemon(path), "--on-demand", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t child = 0;
    int problem = posix_spawn_file_actions_adddup2(&actions, dir, STDIN_FILENO);
    if (!problem)
        problem = posix_spawn_file_actions_adddup2(&actions, report, STDERR_FILENO);
    if (!problem)
        problem = posix_spawnp(&child, argv[0], &actions, NULL, (char **)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (problem)
        return pin_fail(err, PIN_UNREACHABLE,
                        "cannot start %s: %s; it belongs beside pinrun or on PATH", argv[0],
                        strerror(problem));
    /* It forks at once, so that the daemon is nobody's child. */
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return 0;
}

/* Reads to the end, or for as long as there is time. */
static void read_last_line(int fd, int timeout_ms, char *line, size_t size)
{
    int64_t deadline = pin_now() + timeout_ms;
    size_t length = 0;
    for (int64_t left; (left = deadline - pin_now()) > 0;) {
        char next;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left) <= 0)
            continue;
        if (read(fd, &next, 1) <= 0)
            return;
        if (next == '\n') {
            length = 0;
        } else if (length + 1 < size) {
            line[length++] = next;
            line[length] = '\0';
        }
    }
}

static bool is_listening(int dir)
{
    struct sockaddr_un address = pin_rundir_socket(dir);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listens = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN;
    pin_close(&fd);
    return listens;
}

/* The daemon closes its stderr when it listens, or last writes there why it cannot. Output alone is
 * no failure: hwloc warns there of faulty firmware, and ld.so of a stale LD_PRELOAD. */
static int await_report(int dir, int report, int timeout_ms, struct pin_error *err)
{
    char text[sizeof err->text] = "";
    read_last_line(report, timeout_ms, text, sizeof text);
    if (!*text || is_listening(dir))
        return 0;
    return pin_fail(err, PIN_UNREACHABLE, "cannot start %s", pin_make_printable(text));
}

int pin_start_daemon(int dir, int timeout_ms, struct pin_error *err)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return pin_fail_errno(err, "cannot start pind");
    int result = spawn_daemon(dir, report[1], err);
    pin_close(&report[1]);
    if (result == 0)
        result = await_report(dir, report[0], timeout_ms, err);
    pin_close(&report[0]);
    return result;
}
