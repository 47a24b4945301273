/* The files of a user's history. Nothing here takes a lock, since NFS may have none.
 *
 * While a job waits or runs, its head rewrites running/KEY. At its end the record is appended to
 * ended-HOST.log, which no other host writes to, and only then is the first file removed. So
 * whatever happens in between, a job is in one place or in both, and readers merge records by their
 * key. */
#pragma once

#include <dirent.h>

#include "libpin/history/record.h"

struct pin_folder {
    int top, running;
};

/* Returns -1 with errno set; EPERM means that it is another user's. Close it either way. */
int pin_folder_open(struct pin_folder *folder, const char *path, bool creates);
void pin_folder_close(struct pin_folder *folder);

/* For readdir(), or NULL. The caller closes it. */
DIR *pin_folder_list(int fd);
bool pin_folder_is_log(const char *name);

/* Opens a plain file for reading, and gives its size. Returns -1 for anything else. */
int pin_folder_open_file(int fd, const char *name, size_t *size);

/* A record as pin_record_format() gives it. */
struct pin_line {
    const char *text;
    size_t length;
    bool is_durable; /* it is worth waiting for the disk */
};

/* These return -1 with errno set. The second is for a job that has ended, on the caller's `host`.
 */
int pin_folder_update(const struct pin_folder *folder, const char *key, struct pin_line line);
int pin_folder_conclude(const struct pin_folder *folder, const char *key, const char *host,
                        struct pin_line line);
