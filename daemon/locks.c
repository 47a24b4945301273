#include "daemon/locks.h"

#include <fcntl.h>

#include "daemon/record.h"
#include "libpin/sys/proc.h"

int locks_open(int dir)
{
    if (dir < 0)
        return open("/sys/devices/system/cpu/possible", O_RDONLY | O_CLOEXEC);
    record_remove_link(dir, "locks");
    return openat(dir, "locks", O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

int locks_take(int file, hwloc_const_bitmap_t cpus)
{
    int held = pin_proc_reopen(file, O_RDONLY);
    for (int first = hwloc_bitmap_first(cpus), end; held >= 0 && first >= 0;
         first = hwloc_bitmap_next(cpus, end)) {
        end = hwloc_bitmap_next_unset(cpus, first);
        /* Only a write lock can refuse this, and that already looks like foreign load. */
        fcntl(held, F_OFD_SETLK,
              &(struct flock){.l_type = F_RDLCK, .l_start = first, .l_len = end - first});
    }
    return held;
}

void locks_drop(int *held)
{
    if (*held >= 0)
        fcntl(*held, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    pin_close(held);
}

/* A length of 0 is the whole file. */
static bool is_contested(int file, int first, int length)
{
    struct flock probe = {.l_type = F_WRLCK, .l_start = first, .l_len = length};
    return fcntl(file, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

void locks_keep_contested(int file, hwloc_bitmap_t cpus)
{
    if (!is_contested(file, 0, 0))
        hwloc_bitmap_zero(cpus);
    PIN_FOREACH (cpu, cpus) {
        if (!is_contested(file, cpu, 1))
            hwloc_bitmap_clr(cpus, (unsigned)cpu);
    }
}
