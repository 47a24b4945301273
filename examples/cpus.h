/* Where a thread may run, in the kernel's words and not the launcher's. */
#pragma once

#include <stdio.h>

struct cpus {
    char list[256]; /* such as "0-3,8" */
};

static inline struct cpus cpus_of_this_thread(void)
{
    struct cpus cpus = {"unknown"};
    FILE *status = fopen("/proc/thread-self/status", "r");
    if (!status)
        return cpus;
    char line[512];
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "Cpus_allowed_list: %255s", cpus.list) == 1)
            break;
    fclose(status);
    return cpus;
}
