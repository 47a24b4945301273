/* Fails each allocation of a piece of work in turn: once alone, and once with all that follow it.
 *
 * The test program defines malloc() and its kin, so this reaches into hwloc's bitmaps, json-c,
 * libevent and the C library. Left out is what json-c itself does not survive, below. */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

#include "tests/unit/place_fixture.h"

enum allocator { MALLOC = 1, CALLOC = 2, REALLOC = 4, STRDUP = 8, ANY = 15 };

static struct {
    long victim;     /* the number of the allocation to fail; -1 for none */
    bool lasts;      /* all later ones fail too */
    bool is_on;      /* between famine_begin() and famine_end() */
    unsigned spared; /* these allocators succeed, and do not count */
    long count;      /* of allocations since it began */
    long blocks;     /* allocated and not freed */
} famine;

/* The sanitizer calls these before it is ready to check them. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
#define REPLACEMENT UNCHECKED __attribute__((visibility("default")))

/* NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name) */
#define BENEATH(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
#define DECLARE(name)                                               \
    extern typeof(name) __interceptor_##name __attribute__((weak)); \
    extern typeof(name) __libc_##name
DECLARE(malloc);
DECLARE(calloc);
DECLARE(realloc);
DECLARE(free);

UNCHECKED static bool is_refused(enum allocator allocator)
{
    if (!famine.is_on || (famine.spared & allocator))
        return false;
    long number = famine.count++;
    if (famine.victim < 0 || number < famine.victim || (number > famine.victim && !famine.lasts))
        return false;
    errno = ENOMEM;
    return true;
}

UNCHECKED static void *counted(void *block)
{
    famine.blocks += block != NULL;
    return block;
}

REPLACEMENT void *malloc(size_t size)
{
    return is_refused(MALLOC) ? NULL : counted(BENEATH(malloc)(size));
}

REPLACEMENT void *calloc(size_t count, size_t size)
{
    return is_refused(CALLOC) ? NULL : counted(BENEATH(calloc)(count, size));
}

REPLACEMENT void *realloc(void *block, size_t size)
{
    if (is_refused(REALLOC))
        return NULL;
    famine.blocks -= block != NULL;
    return counted(BENEATH(realloc)(block, size));
}

REPLACEMENT void *reallocarray(void *block, size_t count, size_t size)
{
    return realloc(block, count * size);
}

REPLACEMENT char *strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = is_refused(STRDUP) ? NULL : counted(BENEATH(malloc)(size));
    return copy ? memcpy(copy, text, size) : NULL;
}

REPLACEMENT void free(void *block)
{
    famine.blocks -= block != NULL;
    BENEATH(free)(block);
}

#define SPARING(allocators, function, ...)                                    \
    ({                                                                        \
        static typeof(function) *real;                                        \
        unsigned before = famine.spared;                                      \
        famine.spared = ANY;                                                  \
        real = real ? real : (typeof(function) *)dlsym(RTLD_NEXT, #function); \
        famine.spared = before | (allocators);                                \
        typeof(real(__VA_ARGS__)) result = real(__VA_ARGS__);                 \
        famine.spared = before;                                               \
        result;                                                               \
    })

/* In 0.13 it returns a tokener without a buffer, so this fails as a whole. */
REPLACEMENT json_tokener *json_tokener_new_ex(int depth)
{
    return is_refused(CALLOC) ? NULL : SPARING(ANY, json_tokener_new_ex, depth);
}

/* The parser crashes without the copy of a key, and drops or leaks a piece when a table, array or
 * text cannot grow. Only in 0.16 is it known to survive the loss of a value. */
REPLACEMENT json_object *json_tokener_parse_ex(json_tokener *tokener, const char *text, int length)
{
    unsigned spared = json_c_version_num() >> 8 == 16 ? ANY & ~MALLOC : ANY;
    return is_refused(MALLOC) ? NULL
                              : SPARING(spared, json_tokener_parse_ex, tokener, text, length);
}

/* These leak the key when the table cannot grow. */
REPLACEMENT int json_object_object_add_ex(json_object *object, const char *key, json_object *value,
                                          unsigned options)
{
    return SPARING(CALLOC, json_object_object_add_ex, object, key, value, options);
}

REPLACEMENT int json_object_object_add(json_object *object, const char *key, json_object *value)
{
    return SPARING(CALLOC, json_object_object_add, object, key, value);
}
/* NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name) */

static inline void famine_begin(void)
{
    famine.count = 0;
    famine.is_on = true;
}

static inline void famine_end(void)
{
    famine.is_on = false;
}

/* Whether this is the first run, which shows what the work does when nothing fails. */
static inline bool famine_is_rehearsal(void)
{
    return famine.victim < 0;
}

#define assert_under_famine(condition, format, ...)                      \
    do {                                                                 \
        if (!(condition))                                                \
            fail_msg("failing allocation %ld%s: " format, famine.victim, \
                     famine.lasts ? " and all later" : "", __VA_ARGS__); \
    } while (0)

static inline void assert_blames_memory(const struct pin_error *err)
{
    assert_under_famine(!famine_is_rehearsal() && famine.count > famine.victim &&
                            err->code == PIN_SYSTEM && strstr(err->text, "memory"),
                        "error %d, %s", err->code, err->text);
}

/* The rehearsal fills `right`. */
static inline void assert_as_rehearsed(char *right, size_t size, const char *got)
{
    if (famine_is_rehearsal())
        assert_true((size_t)snprintf(right, size, "%s", got) < size);
    assert_under_famine(strcmp(got, right) == 0, "got %s\ninstead of %s", got, right);
}

static inline int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 32; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* `work` calls famine_begin() and famine_end(), and frees all that it makes. The first `spared`
 * allocations never fail. Returns how many were failed. */
static inline long fail_each_allocation(void (*work)(const void *), const void *task, long spared)
{
    famine.victim = -1;
    work(task);
    long total = famine.count;
    assert_true(total > spared);
    int descriptors = count_descriptors();
    for (int lasts = 0; lasts < 2; lasts++) {
        famine.lasts = lasts;
        for (famine.victim = spared; famine.victim < total; famine.victim++) {
            long blocks = famine.blocks;
            work(task);
            assert_under_famine(famine.blocks <= blocks, "%ld blocks leak", famine.blocks - blocks);
            assert_under_famine(count_descriptors() == descriptors, "%s", "a descriptor leaks");
        }
    }
    famine.victim = -1;
    return total - spared;
}

static inline void tell_count(long count)
{
    print_message("failed each of %ld allocations\n", count);
}
