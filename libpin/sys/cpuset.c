#include "libpin/sys/cpuset.h"

#include <ctype.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int pin_set_add(hwloc_bitmap_t set, hwloc_const_bitmap_t other)
{
    return hwloc_bitmap_or(set, set, other);
}

int pin_set_remove(hwloc_bitmap_t set, hwloc_const_bitmap_t other)
{
    return hwloc_bitmap_andnot(set, set, other);
}

int pin_set_keep(hwloc_bitmap_t set, hwloc_const_bitmap_t other)
{
    return hwloc_bitmap_and(set, set, other);
}

/* The next CPU of `set` that is not in `but`, or -1. */
static int next_not_in(hwloc_const_bitmap_t set, hwloc_const_bitmap_t but, int cpu)
{
    while ((cpu = hwloc_bitmap_next(set, cpu)) >= 0 && hwloc_bitmap_isset(but, (unsigned)cpu))
        continue;
    return cpu;
}

int pin_set_map(hwloc_bitmap_t set, hwloc_const_bitmap_t from, hwloc_const_bitmap_t to)
{
    if (hwloc_bitmap_isincluded(from, set))
        return pin_set_remove(set, from) ?: pin_set_add(set, to);
    int result = 0, gained = next_not_in(to, from, -1), reused = -1;
    for (int lost = -1; result == 0 && (lost = next_not_in(from, to, lost)) >= 0;) {
        int target = gained;
        if (gained >= 0)
            gained = next_not_in(to, from, gained);
        else if ((target = reused = hwloc_bitmap_next(to, reused)) < 0)
            target = reused = hwloc_bitmap_first(to);
        if (hwloc_bitmap_isset(set, (unsigned)lost))
            result =
                hwloc_bitmap_clr(set, (unsigned)lost) ?: hwloc_bitmap_set(set, (unsigned)target);
    }
    return result;
}

static long read_index(const char **at)
{
    if (!isdigit((unsigned char)**at))
        return -1;
    char *end;
    long index = strtol(*at, &end, 10);
    *at = end;
    return index < PIN_MAX_CPUS ? index : -1;
}

/* hwloc's own reader takes "0-" as endless and "010" as octal, and allocates for any number. */
static int add_list(hwloc_bitmap_t set, const char *list, struct pin_error *err)
{
    for (const char *at = list; *at;) {
        long first = read_index(&at), last = first;
        if (*at == '-') {
            at++;
            last = read_index(&at);
        }
        if (first < 0 || last < first || (*at && (*at++ != ',' || !*at)))
            return pin_fail(err, PIN_INVALID,
                            "'%.80s' is not a list of numbers below %d; write it like 0-3,8", list,
                            PIN_MAX_CPUS);
        if (hwloc_bitmap_set_range(set, (unsigned)first, (int)last) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

hwloc_bitmap_t pin_set_parse(const char *list, struct pin_error *err)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    if ((set ? add_list(set, list, err) : pin_fail_memory(err)) == 0)
        return set;
    hwloc_bitmap_free(set);
    return NULL;
}

hwloc_bitmap_t pin_set_online(void)
{
    char list[32768]; /* for every other one of 8192 CPUs */
    if (pin_read_text(AT_FDCWD, "/sys/devices/system/cpu/online", list, sizeof list) <= 0)
        return NULL;
    list[strcspn(list, "\n")] = '\0';
    return pin_set_parse(list, NULL);
}

struct pin_text pin_set_text(hwloc_const_bitmap_t set)
{
    struct pin_text list;
    if (hwloc_bitmap_list_snprintf(list.text, sizeof list.text, set) >= (int)sizeof list.text)
        memcpy(list.text + sizeof list.text - sizeof "...", "...", sizeof "...");
    return list;
}

size_t pin_set_bytes(hwloc_const_bitmap_t set)
{
    enum { HEADER_BYTES = 64, LEAST_ARRAY_BYTES = 64 };
    if (!set)
        return 0;
    size_t used = (size_t)MAX(hwloc_bitmap_nr_ulongs(set), 0) * sizeof(long);
    size_t allocated = LEAST_ARRAY_BYTES;
    while (allocated < used)
        allocated *= 2; /* as hwloc does */
    return HEADER_BYTES + allocated;
}

void pin_mask_from_set(struct pin_mask *mask, hwloc_const_bitmap_t set)
{
    /* Before 2.4, hwloc_bitmap_nr_ulongs() leaves out a word that holds only CPU 0, 64, ... */
    size_t last = (size_t)hwloc_bitmap_last(set); /* -1 if the set is empty or endless */
    size_t nwords = MIN(last / (8 * sizeof mask->words[0]) + 1, PIN_COUNT(mask->words));
    hwloc_bitmap_to_ulongs(set, (unsigned)nwords, mask->words);
    mask->size = nwords * sizeof mask->words[0];
}

int pin_affinity_get(pid_t thread, hwloc_bitmap_t cpus)
{
    struct pin_mask mask;
    /* Unlike glibc's wrapper, the system call tells how much it filled. */
    long size = syscall(SYS_sched_getaffinity, thread, sizeof mask.words, mask.words);
    if (size < 0)
        return -1;
    return hwloc_bitmap_from_ulongs(cpus, (unsigned)((size_t)size / sizeof(long)), mask.words);
}

int pin_affinity_set(pid_t thread, hwloc_const_bitmap_t cpus)
{
    struct pin_mask mask;
    pin_mask_from_set(&mask, cpus);
    return sched_setaffinity(thread, mask.size, (cpu_set_t *)mask.words);
}

void pin_affinity_widen(void)
{
    struct pin_mask mask;
    memset(mask.words, 0xff, sizeof mask.words);
    sched_setaffinity(0, sizeof mask.words, (cpu_set_t *)mask.words);
}
