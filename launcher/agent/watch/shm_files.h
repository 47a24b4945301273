/* The files in memory that ranks write: those in /dev/shm, and memfds. Unless they are mapped, they
 * show in no process's size. A file is missed if it is never open at a look. */
#pragma once

#include "libpin/sys/base.h"

struct shm_files {
    struct shm_file *items;
    size_t count;
    int64_t began;      /* nanoseconds of the time of day */
    int64_t host_bytes; /* the host's shared memory at the last look */
};

/* Before the ranks start. */
void shm_files_init(struct shm_files *files);

/* Returns false if the host's shared memory has not changed, so that a look is not worth its time.
 * Otherwise, call shm_files_look_at() for every process. */
bool shm_files_begin_look(struct shm_files *files);
void shm_files_look_at(struct shm_files *files, pid_t process, size_t local_rank);

/* What has been added to the files that this rank was the first to have open. */
int64_t shm_files_size(const struct shm_files *files, size_t local_rank);
