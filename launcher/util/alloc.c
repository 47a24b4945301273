#include "launcher/util/alloc.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/exit.h"
#include "libpin/sys/proc.h"

void die(const char *what)
{
    fprintf(stderr, "pinrun: %s: %s; see 'ulimit -a'\n", what, strerror(errno));
    _exit(EXIT_LAUNCHER);
}

void *must(void *allocated)
{
    if (!allocated) {
        fputs("pinrun: out of memory\n", stderr);
        _exit(EXIT_LAUNCHER);
    }
    return allocated;
}

void *xcalloc(size_t count, size_t size)
{
    return must(calloc(MAX(count, 1), size));
}

char *xstrdup(const char *text)
{
    return must(strdup(text));
}

char *xstrdup_unless_empty(const char *text)
{
    return text && *text ? xstrdup(text) : NULL;
}

PIN_PRINTF(1, 0) static char *xvformat(const char *format, va_list args)
{
    char *text;
    return must(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xown_program(void)
{
    char self[PATH_MAX];
    if (pin_proc_program(0, self) < 0)
        die("cannot find pinrun through /proc/self/exe");
    return xstrdup(self);
}

char *xformat(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvformat(format, args);
    va_end(args);
    return text;
}

void *xgrow(void *array, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) == 0)
        array = must(reallocarray(array, count ? 2 * count : 1, size));
    memset((char *)array + count * size, 0, size);
    return array;
}

void strings_add(struct strings *list, const char *text)
{
    if (!list->items)
        list->items = xgrow(NULL, 0, sizeof *list->items);
    list->items = xgrow(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = xstrdup(text);
}

struct strings strings_copy(const struct strings *list)
{
    struct strings copy = {0};
    for (size_t i = 0; i < list->count; i++)
        strings_add(&copy, list->items[i]);
    return copy;
}

void strings_clear(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}

bool strings_match(const struct strings *list, const char *pattern)
{
    for (size_t i = 0; i < list->count; i++) {
        if (fnmatch(pattern, list->items[i], FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

json_object *strings_to_json(const struct strings *list)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < list->count; i++)
        pin_json_append(&array, pin_json_text(list->items[i]));
    return must(array);
}

struct strings strings_from_json(json_object *object, const char *key)
{
    struct strings list = {0};
    for (size_t i = 0, count = pin_get_length(object, key, NULL); i < count; i++) {
        const char *text = json_object_get_string(pin_get_item(object, key, i));
        strings_add(&list, text ? text : "");
    }
    return list;
}

struct strings env_copy_own(void)
{
    struct strings env = {0};
    for (char **assignment = environ; *assignment; assignment++)
        strings_add(&env, *assignment);
    return env;
}

static char **env_find(const struct strings *env, const char *name)
{
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < env->count; i++) {
        const char *item = env->items[i];
        if (*item == *name && strncmp(item, name, length) == 0 && item[length] == '=')
            return &env->items[i];
    }
    return NULL;
}

const char *env_get(const struct strings *env, const char *name)
{
    char **item = env_find(env, name);
    return item ? strchr(*item, '=') + 1 : NULL;
}

void env_put(struct strings *env, const char *assignment)
{
    char **item = env_find(env, assignment);
    if (item) {
        char *copy = xstrdup(assignment);
        free(*item);
        *item = copy;
    } else {
        strings_add(env, assignment);
    }
}

static int compare_names(const char *one, const char *other)
{
    while (*one == *other && *one && *one != '=')
        one++, other++;
    return (unsigned char)*one - (unsigned char)*other;
}

static int by_name_and_place(const void *left, const void *right)
{
    char **one = *(char **const *)left, **other = *(char **const *)right;
    return compare_names(*one, *other) ?: (one > other) - (one < other);
}

void env_merge_repeats(struct strings *env)
{
    char ***sorted = xcalloc(env->count, sizeof *sorted);
    for (size_t i = 0; i < env->count; i++)
        sorted[i] = &env->items[i];
    qsort(sorted, env->count, sizeof *sorted, by_name_and_place);
    for (size_t first = 0, i = 1; i < env->count; i++) {
        if (compare_names(*sorted[first], *sorted[i]) != 0) {
            first = i;
            continue;
        }
        free(*sorted[first]);
        *sorted[first] = *sorted[i];
        *sorted[i] = NULL;
    }
    free(sorted);
    size_t kept = 0;
    for (size_t i = 0; i < env->count; i++) {
        char *item = env->items[i];
        env->items[i] = NULL;
        if (item)
            env->items[kept++] = item;
    }
    env->count = kept;
}

void env_set(struct strings *env, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *value = xvformat(format, args);
    va_end(args);
    char *assignment = xformat("%s=%s", name, value);
    env_put(env, assignment);
    free(assignment);
    free(value);
}

void env_default(struct strings *env, const char *name, const char *value)
{
    if (!env_find(env, name))
        env_set(env, name, "%s", value);
}

void env_unset(struct strings *env, const char *pattern)
{
    size_t kept = 0;
    for (size_t i = 0; i < env->count; i++) {
        char *item = env->items[i];
        env->items[i] = NULL;
        char *name = must(strndup(item, strcspn(item, "=")));
        if (fnmatch(pattern, name, 0) == 0)
            free(item);
        else
            env->items[kept++] = item;
        free(name);
    }
    env->count = kept;
}
