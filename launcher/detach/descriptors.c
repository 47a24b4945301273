#include "launcher/detach/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/value.h"
#include "libpin/sys/proc.h"

static bool is_open_in(const struct stat *file, pid_t process, int fd)
{
    char path[48];
    struct stat other;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", process, fd);
    return stat(path, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

/* As in `ls | while read x; do pinrun --detach ...; done`, or a script that comes over ssh. */
static bool is_read_by_calling_shell(const struct stat *input)
{
    char program[PATH_MAX];
    return pin_proc_program(getppid(), program) == 0 && fnmatch("*sh", program, 0) == 0 &&
           is_open_in(input, getppid(), STDIN_FILENO);
}

static int replace_input(int fd)
{
    int result = fd < 0 || dup2(fd, STDIN_FILENO) < 0 ? -1 : 0;
    pin_close(&fd);
    return result;
}

/* With a position of its own, so that the caller can read on. */
static void reopen_input(void)
{
    int fd = pin_proc_reopen(STDIN_FILENO, O_RDONLY);
    lseek(fd, lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET);
    replace_input(fd);
}

static bool keeps_stream(const struct job *job, const struct stat *input)
{
    if (isatty(STDIN_FILENO) || is_open_in(input, getpid(), STDOUT_FILENO))
        return false;
    bool has_values = job->sweep.values && is_one_of(job->sweep.values, "@- @/dev/stdin");
    if (has_values || !is_read_by_calling_shell(input))
        return true;
    int unread = 0;
    if (job->stdin_rank != STDIN_NONE && ioctl(STDIN_FILENO, FIONREAD, &unread) == 0 && unread > 0)
        fputs("pinrun: warning: the job gets no input, as the calling shell reads the same pipe; "
              "redirect it from a file, or from /dev/null\n",
              stderr);
    return false;
}

int descriptors_choose_input(const struct job *job)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) < 0)
        return -1;
    if (S_ISREG(input.st_mode))
        reopen_input();
    else if (!keeps_stream(job, &input))
        return replace_input(open("/dev/null", O_RDONLY));
    return 0;
}

/* Ids recur, and an earlier job's output must stay. */
static int create_in(const char *folder, const char *id, char path[PATH_MAX])
{
    int fd = -1;
    errno = EEXIST;
    for (unsigned copy = 0; fd < 0 && errno == EEXIST; copy++) {
        snprintf(path, PATH_MAX, "%s/pin-%s%s%.0u.out", strcmp(folder, "/") ? folder : "", id,
                 copy ? "-" : "", copy);
        fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL, 0600);
    }
    return fd;
}

static int create_here_or_at_home(const char *id, char path[PATH_MAX], struct pin_error *err)
{
    char *here = get_current_dir_name();
    const char *home = pin_getenv("HOME", NULL);
    int fd = here ? create_in(here, id, path) : -1;
    free(here);
    if (fd < 0 && home)
        fd = create_in(home, id, path);
    if (fd >= 0)
        return fd;
    *path = '\0';
    return refuse(err,
                  "cannot make a file for the job's output here or in your home: %s; name one with "
                  "--detach=FILE",
                  strerror(errno));
}

/* A pipe or a terminal would tie the job to the login again, and /dev/null lose a refusal. */
static int open_chosen(const char *chosen, char path[PATH_MAX], struct pin_error *err)
{
    struct stat info;
    if (stat(chosen, &info) == 0 && !S_ISREG(info.st_mode))
        return refuse(err, "--detach: %.200s is not a regular file; name one", chosen);
    int fd = open(chosen, O_WRONLY | O_APPEND | O_CREAT, 0666);
    if (fd >= 0 && realpath(chosen, path))
        return fd;
    pin_close(&fd);
    return refuse(err, "--detach: cannot write to %.200s: %s; name another file", chosen,
                  strerror(errno));
}

int descriptors_open_output(const char *chosen, const char *id, char path[PATH_MAX],
                            struct pin_error *err)
{
    return chosen ? open_chosen(chosen, path, err) : create_here_or_at_home(id, path, err);
}

/* As the shell names a process substitution. */
static bool is_named_in(char **argv, int fd)
{
    char pattern[48];
    snprintf(pattern, sizeof pattern, "*/fd/%d?([!0-9]*)", fd);
    while (*argv && fnmatch(pattern, *argv, FNM_EXTMATCH) != 0)
        argv++;
    return *argv != NULL;
}

static bool is_awaited(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 &&
           (isatty(fd) || S_ISSOCK(info.st_mode) ||
            (S_ISFIFO(info.st_mode) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY));
}

int descriptors_leave_login(int output, char **argv, struct pin_error *err)
{
    DIR *all = opendir("/proc/self/fd");
    if (!all)
        return pin_fail_errno(err, "cannot detach, as /proc/self/fd cannot be listed");
    for (const struct dirent *entry; (entry = readdir(all));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && is_awaited(fd) && !is_named_in(argv, fd))
            close(fd);
    }
    closedir(all);
    if (dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0)
        return pin_fail_errno(err, "cannot detach");
    return close(output);
}
