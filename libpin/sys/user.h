/* Users' names, for display. */
#pragma once

#include "libpin/sys/base.h"

/* Printable; the number where there is no name. */
struct pin_user_name {
    char text[64];
};
struct pin_user_name pin_user_name(uid_t uid);
