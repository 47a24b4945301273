#include "launcher/head/pid_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int pid_file_write(const char *path, struct pin_error *err)
{
    int fd = strcmp(path, "-") == 0   ? dup(STDOUT_FILENO)
             : strcmp(path, "+") == 0 ? dup(STDERR_FILENO)
                                      : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool written = fd >= 0 && dprintf(fd, "%d\n", (int)getpid()) > 0;
    if ((fd >= 0 && close(fd) < 0) || !written)
        return pin_fail_errno(err, "--report-pid: cannot write to %.200s", path);
    return 0;
}
