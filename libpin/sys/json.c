#include "libpin/sys/json.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 16 };

static void discard(json_object **container, json_object *value)
{
    json_object_put(value);
    json_object_put(*container);
    *container = NULL;
}

static void put(json_object **object, const char *key, json_object *value, unsigned options)
{
    if (!*object || !value || json_object_object_add_ex(*object, key, value, options) < 0)
        discard(object, value);
}

void pin_json_put(json_object **object, const char *key, json_object *value)
{
    put(object, key, value, 0);
}

void pin_json_append(json_object **array, json_object *value)
{
    if (!*array || !value || json_object_array_add(*array, value) < 0)
        discard(array, value);
}

json_object *pin_json_object(size_t nfields, const struct pin_field fields[])
{
    json_object *object = json_object_new_object();
    for (size_t i = 0; i < nfields; i++) {
        if (fields[i].key)
            put(&object, fields[i].key, fields[i].value, JSON_C_OBJECT_KEY_IS_CONSTANT);
        else
            json_object_put(fields[i].value);
    }
    return object;
}

json_object *pin_json_text(const char *text)
{
    return json_object_new_string(text ? text : "");
}

json_object *pin_json_set(hwloc_const_bitmap_t set)
{
    char *list = NULL;
    if (set && hwloc_bitmap_list_asprintf(&list, set) < 0)
        return NULL;
    json_object *value = pin_json_text(list);
    free(list);
    return value;
}

/* When an allocation fails, json-c may leave a piece out and report success; only errno tells.
 * Since malloc() can also set that while it succeeds, these two try once more. */

const char *pin_json_line(json_object *value)
{
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    for (int attempt = 0; value && attempt < 2; attempt++) {
        errno = 0;
        const char *line = json_object_to_json_string_ext(value, flags);
        if (errno != ENOMEM)
            return line;
    }
    return NULL;
}

json_object *pin_json_parse(const char *text, size_t length, struct pin_error *err)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
        if (!tokener)
            break;
        errno = 0;
        json_object *object = json_tokener_parse_ex(tokener, text, (int)MIN(length, INT_MAX));
        bool starved = errno == ENOMEM;
        json_tokener_free(tokener);
        if (!starved && json_object_is_type(object, json_type_object))
            return object;
        json_object_put(object);
        if (!starved) {
            pin_fail(err, PIN_INVALID, "expected a JSON object, at most %d levels deep", MAX_DEPTH);
            return NULL;
        }
    }
    pin_fail_memory(err);
    return NULL;
}

json_object *pin_get(json_object *object, const char *key)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

static void reject(const char *key, const char *problem, struct pin_error *err)
{
    if (err && !err->code)
        pin_fail(err, PIN_INVALID, "the field '%s' %s", key, problem);
}

static json_object *get_typed(json_object *object, const char *key, json_type type,
                              struct pin_error *err)
{
    json_object *value = pin_get(object, key);
    if (!value || json_object_is_type(value, type))
        return value;
    reject(key, "has the wrong type", err);
    return NULL;
}

int64_t pin_get_int(json_object *object, const char *key, int64_t most, struct pin_error *err)
{
    int64_t value = json_object_get_int64(get_typed(object, key, json_type_int, err));
    if (value >= 0 && value <= most)
        return value;
    reject(key, "is out of range", err);
    return 0;
}

bool pin_get_bool(json_object *object, const char *key, struct pin_error *err)
{
    return json_object_get_boolean(get_typed(object, key, json_type_boolean, err));
}

const char *pin_get_text(json_object *object, const char *key, struct pin_error *err)
{
    json_object *value = get_typed(object, key, json_type_string, err);
    return value ? json_object_get_string(value) : "";
}

size_t pin_get_length(json_object *object, const char *key, struct pin_error *err)
{
    json_object *array = get_typed(object, key, json_type_array, err);
    return array ? json_object_array_length(array) : 0;
}

json_object *pin_get_item(json_object *object, const char *key, size_t index)
{
    json_object *array = get_typed(object, key, json_type_array, NULL);
    return array ? json_object_array_get_idx(array, index) : NULL;
}

bool pin_json_lists(json_object *array, const char *text)
{
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        const char *item = json_object_get_string(json_object_array_get_idx(array, i));
        if (item && strcmp(item, text) == 0)
            return true;
    }
    return false;
}

unsigned pin_get_choice(json_object *object, const char *key, const char *const names[],
                        struct pin_error *err)
{
    const char *name = pin_get_text(object, key, err);
    for (unsigned i = 0; names[i]; i++) {
        if (strcmp(names[i], name) == 0)
            return i;
    }
    if (*name)
        reject(key, "has a value that this release does not know", err);
    return 0;
}

hwloc_bitmap_t pin_get_set(json_object *object, const char *key, struct pin_error *err)
{
    return pin_set_parse(pin_get_text(object, key, err), err && err->code ? NULL : err);
}
