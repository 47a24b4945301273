#include "launcher/agent/watch/kept_file.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* A new descriptor has the lowest free number. The ranks' connections may need many more yet. */
static bool are_plentiful(int fd)
{
    enum { MOST = 8192 }; /* each takes a page of the kernel's */
    return fd < MIN(getdtablesize() / 4, MOST);
}

ssize_t kept_file_read(int *fd, char *text, size_t size, const char *format, ...)
{
    bool is_new = *fd < 0;
    if (is_new) {
        char path[64];
        va_list args;
        va_start(args, format);
        vsnprintf(path, sizeof path, format, args);
        va_end(args);
        *fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = *fd < 0 ? -1 : pread(*fd, text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
    if (length < 0 || (is_new && !are_plentiful(*fd)))
        pin_close(fd);
    return length;
}
