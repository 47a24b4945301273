/* The CPU time of the processes below this one, with that of those that they have waited for. */
#pragma once

#include "launcher/agent/watch/births.h"

/* Zero it before the first look. */
struct descendants {
    struct descendant {
        pid_t pid;
        int stat;
    } * items;
    size_t count;
    struct births births;
};

int64_t descendants_cpu_ms(struct descendants *descendants);
void descendants_clear(struct descendants *descendants);
