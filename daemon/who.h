/* Facts about users and processes that are only for display. */
#ifndef PIND_WHO_H
#define PIND_WHO_H

#include "daemon/claim.h"
#include "libpin/sys/user.h"

struct pin_user_name user_of_process(pid_t pid);

/* Judged by the first rank that is still there. */
bool job_is_stopped(const struct claim *claim);

#endif
