/* Users' names, for display. */
#pragma once

#include "libpin/sys/base.h"

/* Printable; the number where there is no name. */
struct pin_user_name {
    char text[64];
};
struct pin_user_name pin_user_name(uid_t uid);

/* For lists of many jobs, since a look-up reads a file or asks a server. Zero it at first. */
struct pin_user_names {
    struct {
        uid_t uid;
        struct pin_user_name name;
    } slots[256];
};

/* The result lasts until the next call. */
const char *pin_user_names_get(struct pin_user_names *names, uid_t uid);
