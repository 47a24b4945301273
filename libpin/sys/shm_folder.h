/* A job's private folder in /dev/shm, and the files that MPI libraries leave beside it. Its agent
 * holds a lock on it, so a folder without one is of a job whose agent was killed. */
#pragma once

#include <sys/stat.h>

#include "libpin/sys/base.h"

enum { PIN_SHM_TOKEN_LENGTH = 16 };

struct pin_shm_name {
    char text[64];
};

/* The folder of a job on its `nth` host. `token` is random, hexadecimal and not secret. */
struct pin_shm_name pin_shm_folder(const char *token, size_t nth);

/* The name of the job's PMI key-value space, from which MPICH names files. */
struct pin_shm_name pin_shm_kvs_name(const char *token);

/* Makes the folder, and returns a descriptor that marks it as in use, or -1. That is above
 * `lifeline`, unless this is -1, so it is released first when the caller is killed. */
int pin_shm_hold(const char *folder, int lifeline);

/* Removes the folder, and the caller's files that MPI libraries have left outside it. */
void pin_shm_remove(const char *folder);

/* Calls `visit`, which may be NULL, for each folder that is no longer in use, and counts them. They
 * are the caller's own, unless `of_all_users`. */
size_t pin_shm_find_abandoned(bool of_all_users,
                              void (*visit)(const char *folder, uid_t owner, gid_t group));

/* Removes the caller's own that are no longer in use. */
void pin_shm_sweep(void);
