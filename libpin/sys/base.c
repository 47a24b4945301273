#include "libpin/sys/base.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

int pin_fail(struct pin_error *err, enum pin_status code, const char *format, ...)
{
    if (!err)
        return -1;
    struct pin_error fresh = {.code = code}; /* an argument may be the old text */
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, args);
    va_end(args);
    *err = fresh;
    return -1;
}

int pin_fail_errno(struct pin_error *err, const char *format, ...)
{
    const char *reason = strerror(errno);
    char what[sizeof err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    return pin_fail(err, PIN_SYSTEM, "%s: %s", what, reason);
}

int pin_fail_memory(struct pin_error *err)
{
    return pin_fail(err, PIN_SYSTEM, "out of memory");
}

void *pin_calloc(size_t count, size_t size, struct pin_error *err)
{
    void *memory = calloc(count, size);
    if (!memory)
        pin_fail_memory(err);
    return memory;
}

void *pin_with_room(void *array, size_t count, size_t size)
{
    return count & (count - 1) ? array : reallocarray(array, count ? 2 * count : 1, size);
}

int64_t pin_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void pin_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int pin_check_writes(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) < 0 && errno != EINTR ? -1 : 0;
}

int pin_check_stdout(void)
{
    return fflush(stdout) != 0 || ferror(stdout) ? -1 : pin_check_writes(STDOUT_FILENO);
}

void pin_raise_limit(unsigned resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

ssize_t pin_read_text(int dir, const char *path, char *text, size_t size)
{
    int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    pin_close(&fd);
    text[length < 0 ? 0 : length] = '\0';
    return length;
}

ssize_t pin_read_textf(char *text, size_t size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    return pin_read_text(AT_FDCWD, path, text, size);
}

bool pin_matches_any(const char *const patterns[], size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], text, FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

const char *pin_getenv(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

void pin_random_token(char *token, size_t size)
{
    /* Up to 256 bytes come whole; only the wait for entropy at boot can be interrupted. */
    while (getrandom(token, size, 0) < 0 && errno == EINTR)
        continue;
    for (size_t i = 0; i + 1 < size; i++)
        token[i] = "0123456789abcdef"[token[i] & 15];
    token[size - 1] = '\0';
}

/* Bytes in the printable character at `at`, or 0. mbrtowc() would depend on the caller's locale. */
static size_t printable_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (*at < 0x80)
        return *at >= 0x20 && *at != 0x7f;
    if (*at < 0xc0 || *at > 0xf4)
        return 0;
    size_t length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t code = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

size_t pin_bom_length(const char *text, size_t length)
{
    return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

char *pin_make_printable(char *text)
{
    for (char *at = text; *at;) {
        size_t length = printable_length((unsigned char *)at);
        if (length == 0)
            *at++ = '?';
        at += length;
    }
    return text;
}

struct pin_size pin_size_text(int64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < PIN_COUNT(units); unit++)
        amount /= 1024;
    struct pin_size size;
    snprintf(size.text, sizeof size.text, amount < 100 ? "%.3g %s" : "%.0f %s", amount,
             bytes == 1 ? "byte" : units[unit]);
    return size;
}

void pin_host_name(char *name, size_t size)
{
    struct utsname system;
    uname(&system);
    snprintf(name, size, "%.*s", (int)strcspn(system.nodename, "."), system.nodename);
    pin_make_printable(name);
}
