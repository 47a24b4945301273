#include "daemon/util/record.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libpin/client/proto.h"

enum { SAFELY = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };

/* Far more than any placement takes. */
enum { MAX_RECORD = 256 << 20 };

void record_remove_link(int folder, const char *name)
{
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(info.st_mode))
        unlinkat(folder, name, 0);
}

/* Never opens a file that is there already, which could be another's under a second name. */
static int create(int folder, const char *name)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | SAFELY, 0600);
    if (fd < 0 && errno == EEXIST && unlinkat(folder, name, 0) == 0)
        fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | SAFELY, 0600);
    return fd;
}

/* Renaming over a file makes ext4 flush the new one, and removing it then waits for the disk.
 * Exchanging the names avoids that. */
static int put_in_place(int folder, const char *draft, const char *name, bool durable)
{
    if (!durable && renameat2(folder, draft, folder, name, RENAME_EXCHANGE) == 0)
        return unlinkat(folder, draft, 0);
    return renameat(folder, draft, folder, name);
}

int record_write(int folder, const char *name, json_object *record, enum record_life life)
{
    const char *line = pin_json_line(record);
    if (!line) {
        errno = ENOMEM;
        return -1;
    }
    char draft[NAME_MAX + 1];
    snprintf(draft, sizeof draft, "%s" RECORD_DRAFT, name);
    bool durable = life == RECORD_DURABLE;
    int fd = create(folder, draft);
    bool failed = fd < 0 || dprintf(fd, "%s\n", line) < 0 || (durable && fsync(fd) < 0) ||
                  put_in_place(folder, draft, name, durable) < 0 || (durable && fsync(folder) < 0);
    int problem = errno;
    if (failed)
        unlinkat(folder, draft, 0);
    pin_close(&fd);
    errno = problem;
    return failed ? -1 : 0;
}

static int check(json_object *record, int version, struct pin_error *err)
{
    int64_t found = pin_get_int(record, "version", INT_MAX, NULL);
    if (found > version)
        return pin_fail(err, PIN_INVALID,
                        "the record has version %d, and this release (" PIN_VERSION ") reads %d",
                        (int)found, version);
    return pin_message_check(record, err);
}

static json_object *parse_file(int folder, const char *name, size_t size, struct pin_error *err)
{
    char *text = malloc(size + 1);
    int fd = text ? openat(folder, name, O_RDONLY | SAFELY) : -1;
    ssize_t length = fd < 0 ? -1 : read(fd, text, size);
    json_object *record = NULL;
    if (length < 0) {
        pin_fail_errno(err, "cannot read %s", name);
    } else {
        size_t skip = pin_bom_length(text, (size_t)length);
        record = pin_json_parse(text + skip, (size_t)length - skip, err);
    }
    pin_close(&fd);
    free(text);
    return record;
}

json_object *record_read(int folder, const char *name, int version, struct pin_error *err)
{
    struct stat info;
    json_object *record = NULL;
    bool found = fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    if (!found && errno != ENOENT)
        pin_fail_errno(err, "cannot read %s", name);
    else if (!found)
        pin_fail(err, PIN_INVALID, "there is no record");
    else if (!S_ISREG(info.st_mode) || info.st_size > MAX_RECORD)
        pin_fail(err, PIN_INVALID, "the record is not a plain file of at most %d MiB",
                 MAX_RECORD >> 20);
    else
        record = parse_file(folder, name, (size_t)info.st_size, err);
    if (!record || check(record, version, err) == 0)
        return record;
    json_object_put(record);
    return NULL;
}
