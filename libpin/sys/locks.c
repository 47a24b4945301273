#include "libpin/sys/locks.h"

#include <fcntl.h>

/* Only a write lock can refuse this, and that already looks like another's claim. */
static void set_range(int fd, short type, int first, int end)
{
    if (first < end)
        fcntl(fd, F_OFD_SETLK,
              &(struct flock){
                  .l_type = type, .l_whence = SEEK_CUR, .l_start = first, .l_len = end - first});
}

void pin_locks_add(int fd, int first, hwloc_const_bitmap_t set)
{
    for (int at = hwloc_bitmap_first(set), end; at >= 0; at = hwloc_bitmap_next(set, end)) {
        end = hwloc_bitmap_next_unset(set, at);
        set_range(fd, F_RDLCK, first + at, first + end);
    }
}

static void unlock_others(int fd, int first, hwloc_const_bitmap_t set)
{
    for (int at = hwloc_bitmap_next_unset(set, -1), end = 0; end >= 0;) {
        end = hwloc_bitmap_next(set, at);
        set_range(fd, F_UNLCK, first + at, first + (end < 0 ? PIN_MAX_CPUS : end));
        at = hwloc_bitmap_next_unset(set, end);
    }
}

void pin_locks_set_cpus(int fd, hwloc_const_bitmap_t firm, hwloc_const_bitmap_t spare)
{
    pin_locks_add(fd, 0, firm);
    pin_locks_add(fd, PIN_LOCKS_FIRST_SPARE, spare);
    unlock_others(fd, 0, firm);
    unlock_others(fd, PIN_LOCKS_FIRST_SPARE, spare);
}
