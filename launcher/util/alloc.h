/* Allocation for the launcher, which can only give up when memory runs out. The agents then
 * end the ranks and free the cores. */
#pragma once

#include "libpin/sys/json.h"

/* Exits with `what` and the text of errno, for when processes or descriptors run out. */
void die(const char *what) __attribute__((noreturn));

/* Returns its argument, or exits if that is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrdup_unless_empty(const char *text);              /* else NULL, also for NULL */
char *xown_program(void) __attribute__((returns_nonnull)); /* the path of this pinrun */
char *xformat(const char *format, ...) PIN_PRINTF(1, 2) __attribute__((returns_nonnull));

/* Makes room for one more zeroed item in an array that only this function has allocated. */
void *xgrow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

/* A list of owned strings. `items` ends with NULL, but is itself NULL while the list is empty. */
struct strings {
    char **items;
    size_t count;
};
void strings_add(struct strings *list, const char *text);
struct strings strings_copy(const struct strings *list);
void strings_clear(struct strings *list);
bool strings_match(const struct strings *list, const char *pattern); /* by fnmatch(), extended */
json_object *strings_to_json(const struct strings *list);
struct strings strings_from_json(json_object *object, const char *key);

/* The same list as an environment of NAME=VALUE items. */
struct strings env_copy_own(void);                                /* this process's */
const char *env_get(const struct strings *env, const char *name); /* NULL if unset */
void env_put(struct strings *env, const char *assignment);
void env_set(struct strings *env, const char *name, const char *format, ...) PIN_PRINTF(3, 4);
void env_default(struct strings *env, const char *name, const char *value); /* unless it is set */
void env_unset(struct strings *env, const char *pattern);                   /* as for fnmatch() */

/* Leaves each name once, with its last value. For many variables, strings_add() and then this are
 * far quicker than env_put(), and give the same. */
void env_merge_repeats(struct strings *env);
