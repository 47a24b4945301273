#include "launcher/cli/cpulist.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/util/value.h"

void cpulist_clear(struct cpulist *list)
{
    for (size_t i = 0; i < list->count; i++)
        hwloc_bitmap_free(list->items[i].numbers);
    free(list->items);
    *list = (struct cpulist){0};
}

/* Returns a new empty set at the end of the list, or NULL. */
static hwloc_bitmap_t add_item(struct cpulist *list, enum pin_numbering numbering,
                               struct pin_error *err)
{
    if (list->count == PIN_MAX_HOST_RANKS) {
        pin_fail(err, PIN_INVALID, "name CPUs for at most %d ranks", PIN_MAX_HOST_RANKS);
        return NULL;
    }
    list->items = xgrow(list->items, list->count, sizeof *list->items);
    list->items[list->count].numbering = numbering;
    return list->items[list->count++].numbers = must(hwloc_bitmap_alloc());
}

static void add_cpus(hwloc_bitmap_t set, size_t first, size_t last)
{
    must(hwloc_bitmap_set_range(set, (unsigned)first, (int)last) == 0 ? set : NULL);
}

bool scan_cpus(const char *text, char within, hwloc_bitmap_t set)
{
    for (size_t first, last;; text++) {
        text += strspn(text, " \t");
        if (!scan_range(&text, PIN_MAX_CPUS - 1, &first, &last))
            return false;
        add_cpus(set, first, last);
        text += strspn(text, " \t");
        if (*text != within)
            return !*text;
    }
}

int cpulist_read_each(struct cpulist *list, const char *text, enum pin_numbering numbering,
                      struct pin_error *err)
{
    cpulist_clear(list);
    for (size_t first, last;; text++) {
        text += strspn(text, " ");
        if (!scan_range(&text, PIN_MAX_CPUS - 1, &first, &last) || (*text && *text != ','))
            return refuse(err, "write numbers below %d and rising ranges, as in 3,8-11",
                          PIN_MAX_CPUS);
        for (size_t cpu = first; cpu <= last; cpu++) {
            hwloc_bitmap_t set = add_item(list, numbering, err);
            if (!set)
                return -1;
            add_cpus(set, cpu, cpu);
        }
        if (!*text)
            return 0;
    }
}

int cpulist_read_sets(struct cpulist *list, const char *text, const char *between, char within,
                      struct pin_error *err)
{
    struct strings pieces = split(text, between);
    int result = 0;
    cpulist_clear(list);
    for (size_t i = 0; i < pieces.count && result == 0; i++) {
        hwloc_bitmap_t set = add_item(list, PIN_NUMBERING_OS, err);
        if (!set)
            result = -1;
        else if (!scan_cpus(pieces.items[i], within, set))
            result = refuse(
                err,
                "write each rank's CPUs, below %d and with '%s' between ranks, as in 0%c2%s6-8",
                PIN_MAX_CPUS, between, within, between);
    }
    strings_clear(&pieces);
    return result;
}

static bool scan_mask(const char *text, hwloc_bitmap_t set)
{
    const char *digits = after_prefix(text, "0x") ?: text;
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (digits[length] || length > PIN_MAX_CPUS / 4)
        return false;
    char *mask = xformat("0x%s", digits);
    bool read = hwloc_bitmap_taskset_sscanf(set, mask) == 0;
    free(mask);
    return read && !hwloc_bitmap_iszero(set);
}

int cpulist_read_masks(struct cpulist *list, const char *text, struct pin_error *err)
{
    struct strings pieces = split(text, "[,]");
    const char *close = strchr(text, ']');
    bool valid = strrchr(text, '[') == text && close && !close[1];
    int result = 0;
    cpulist_clear(list);
    for (size_t i = 1; i + 1 < pieces.count && valid && result == 0; i++) {
        hwloc_bitmap_t set = add_item(list, PIN_NUMBERING_OS, err);
        if (set)
            valid = scan_mask(pieces.items[i], set);
        else
            result = -1;
    }
    strings_clear(&pieces);
    return valid ? result : refuse(err, "write a hexadecimal mask for each rank, as in [f0,0xf]");
}

struct pin_named cpulist_union(const struct cpulist *list)
{
    struct pin_named all = named_copy(&list->items[0]);
    for (size_t i = 1; i < list->count; i++)
        must(hwloc_bitmap_or(all.numbers, all.numbers, list->items[i].numbers) == 0 ? &all : NULL);
    return all;
}
