/* The daemon's folder. Whoever holds flock() on it is the daemon, or is starting one. */
#pragma once

#include <limits.h>
#include <sys/un.h>

#include "libpin/sys/base.h"

#define PIN_SOCKET_NAME "socket"

/* A file that keeps the folder for `pind --system`, and is touched when that exits. */
#define PIN_SYSTEM_MARK "system"

struct pin_rundir {
    int fd; /* only for naming what is in it; the caller closes it */
    char path[PATH_MAX];
    bool chosen; /* by PIND_DIR */
    bool system; /* no client may start a daemon here */
};

/* PIND_DIR stands in for any of these. */
enum pin_rundir_kind {
    PIN_RUNDIR_OWN,
    PIN_RUNDIR_SYSTEM,
    PIN_RUNDIR_PREFERRED, /* the system's, if its daemon has ever run */
};

/* Whether `pind --system` has run on this machine since it booted. */
bool pin_rundir_has_system(void);

/* Makes the folder if need be. */
int pin_rundir_open(struct pin_rundir *dir, enum pin_rundir_kind kind, struct pin_error *err);

/* Returns a new descriptor that holds the lock, or -1 with errno set. */
int pin_rundir_lock(const struct pin_rundir *dir);

/* Whether the system's daemon crashed, or stopped only moments ago. */
bool pin_rundir_expects_restart(const struct pin_rundir *dir);

/* The socket's address, through the descriptor: the folder that was checked is the one used, and
 * its path may be longer than an address can hold. */
struct sockaddr_un pin_rundir_socket(int dir);
