#include "daemon/host/locks.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/util/record.h"
#include "libpin/sys/proc.h"

int locks_open(int dir)
{
    if (dir < 0)
        return open("/sys/devices/system/cpu/possible", O_RDONLY | O_CLOEXEC);
    record_remove_link(dir, "locks");
    return openat(dir, "locks", O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

int locks_open_pretend(void)
{
    enum { PARTS = 8191 };
    char host[HOST_NAME_MAX + 1];
    pin_host_name(host, sizeof host);
    off_t part = 0;
    for (const char *at = host; *at; at++)
        part = (part * 131 + (unsigned char)*at) % PARTS;
    int file = locks_open(-1);
    lseek(file, (part + 1) * PIN_LOCKS_END, SEEK_SET);
    return file;
}

int locks_take(int file, hwloc_const_bitmap_t cpus)
{
    int held = pin_proc_reopen(file, O_RDONLY);
    lseek(held, lseek(file, 0, SEEK_CUR), SEEK_SET);
    pin_locks_add(held, 0, cpus);
    return held;
}

void locks_drop(int *held)
{
    if (*held >= 0)
        fcntl(*held, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    pin_close(held);
}

static bool is_contested(int file, int first, int length)
{
    struct flock probe = {
        .l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_start = first, .l_len = length};
    return fcntl(file, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

/* The kernel goes through all of the file's locks for each question, so these are about ranges. */
static void keep_contested_in(int file, int first, hwloc_bitmap_t set, int from, int end)
{
    if (!is_contested(file, first + from, end - from)) {
        hwloc_bitmap_clr_range(set, (unsigned)from, end - 1);
    } else if (end - from > 1) {
        keep_contested_in(file, first, set, from, (from + end) / 2);
        keep_contested_in(file, first, set, (from + end) / 2, end);
    }
}

static void keep_contested(int file, int first, hwloc_bitmap_t set)
{
    if (!hwloc_bitmap_iszero(set) && !is_contested(file, first, PIN_MAX_CPUS))
        hwloc_bitmap_zero(set);
    for (int at = hwloc_bitmap_first(set), end; at >= 0; at = hwloc_bitmap_next(set, end)) {
        end = hwloc_bitmap_next_unset(set, at);
        keep_contested_in(file, first, set, at, end);
    }
}

void locks_keep_contested(int file, hwloc_bitmap_t cpus)
{
    keep_contested(file, 0, cpus);
}

void locks_keep_contested_gpus(int file, hwloc_bitmap_t gpus)
{
    keep_contested(file, PIN_LOCKS_FIRST_GPU, gpus);
}

void locks_keep_contested_spare(int file, hwloc_bitmap_t cpus)
{
    keep_contested(file, PIN_LOCKS_FIRST_SPARE, cpus);
}
