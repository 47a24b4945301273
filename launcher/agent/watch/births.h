/* Whether a thread or a process has started below this one. That is much cheaper to find out than
 * which of them there are. */
#pragma once

#include "libpin/sys/base.h"

/* Zero it before the first look. */
struct births {
    pid_t newest[2]; /* the id that the kernel gave out last, at the last look and the one before */
};

/* False only if there surely has been none since the last look. Where other programs start many, it
 * gives up at about the cost of listing the threads of `nranks` ranks. */
bool births_look(struct births *births, size_t nranks);
