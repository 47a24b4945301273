#include "libpin/client/control.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_LINE = 4096 };

const char *const pin_job_state_names[] = {"starting", "waiting", "running", NULL};

/* A lock of this kind is not inherited, so the agent that the head forks is not taken for it. */
int pin_control_create(json_object *description)
{
    int fd = memfd_create(PIN_CONTROL_NAME, MFD_CLOEXEC);
    pin_json_put(&description, "version", pin_json_int(PIN_CONTROL_VERSION));
    if (pin_control_append(fd, description) < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0 ||
        fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        pin_close(&fd);
    return fd;
}

/* `ulimit -f` holds for memory too, and passing it is fatal. */
static bool has_room(int fd, size_t length)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ||
           (rlim_t)lseek(fd, 0, SEEK_END) + length <= limit.rlim_cur;
}

int pin_control_append(int fd, json_object *line)
{
    const char *text = pin_json_line(line);
    int result = -1;
    errno = text ? EFBIG : ENOMEM;
    if (text && strlen(text) < MAX_LINE && has_room(fd, strlen(text) + 1)) {
        struct iovec parts[] = {{(char *)text, strlen(text)}, {(char *)"\n", 1}};
        result = writev(fd, parts, PIN_COUNT(parts)) < 0 ? -1 : 0;
    }
    json_object_put(line);
    return result;
}

json_object *pin_control_read(int fd, off_t *offset)
{
    char text[MAX_LINE];
    ssize_t length = pread(fd, text, sizeof text, *offset);
    const char *end = length > 0 ? memchr(text, '\n', (size_t)length) : NULL;
    if (!end)
        return NULL;
    *offset += end + 1 - text;
    return pin_json_parse(text, (size_t)(end - text), NULL) ?: json_object_new_object();
}

pid_t pin_control_head(int fd)
{
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

int pin_control_await_end(int fd)
{
    int result;
    while ((result = fcntl(fd, F_SETLKW, &(struct flock){.l_type = F_RDLCK})) < 0 && errno == EINTR)
        continue;
    return result;
}
