/* A folder of made-up files, as the state of a cmocka test. */
#pragma once

#include <ftw.h>
#include <sys/stat.h>

#include "launcher/util/alloc.h"
#include "tests/unit/place_fixture.h"

static inline int tree_create(void **state)
{
    *state = xstrdup("/tmp/pin-test.XXXXXX");
    return mkdtemp(*state) ? 0 : -1;
}

static inline int tree_remove_entry(const char *path, const struct stat *status, int kind,
                                    struct FTW *at)
{
    (void)status, (void)kind, (void)at;
    return remove(path);
}

static inline int tree_remove(void **state)
{
    int result = nftw(*state, tree_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

/* Writes a file, and makes the folders above it. */
PIN_PRINTF(3, 4)
static inline void tree_write(const char *root, const char *text, const char *name_format, ...)
{
    char path[4096];
    size_t length = (size_t)snprintf(path, sizeof path, "%s/", root);
    va_list args;
    va_start(args, name_format);
    vsnprintf(path + length, sizeof path - length, name_format, args);
    va_end(args);
    for (char *slash = path + length; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = must(fopen(path, "we"));
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

#define tree_test(name) cmocka_unit_test_setup_teardown(name, tree_create, tree_remove)
