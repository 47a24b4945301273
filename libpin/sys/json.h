/* Building and reading JSON with one check at the end instead of one a field. */
#pragma once

#include <json-c/json.h>

#include "libpin/sys/cpuset.h"

/* Building. Each of these takes over the values that it is given, and reads a NULL as memory
 * having run out, so that a failure anywhere makes the outermost result NULL. */

struct pin_field {
    const char *key; /* a literal, since it is not copied; NULL leaves the field out */
    json_object *value;
};
json_object *pin_json_object(size_t nfields, const struct pin_field fields[]);

/* PIN_OBJECT({"rank", pin_json_int(0)}, {"cpus", pin_json_set(cpus)}) */
#define PIN_OBJECT(...)                                                                   \
    pin_json_object(sizeof((struct pin_field[]){__VA_ARGS__}) / sizeof(struct pin_field), \
                    (struct pin_field[]){__VA_ARGS__})

/* On failure these free the container and set it to NULL. */
void pin_json_put(json_object **object, const char *key, json_object *value);
void pin_json_append(json_object **array, json_object *value);

#define pin_json_int(value) json_object_new_int64((int64_t)(value))
#define pin_json_bool(value) json_object_new_boolean(value)
json_object *pin_json_text(const char *text);        /* NULL gives "" */
json_object *pin_json_set(hwloc_const_bitmap_t set); /* NULL gives "" */

/* One line without its newline, owned by `value`; NULL if memory ran out or `value` is NULL. */
const char *pin_json_line(json_object *value);

/* Reading. An absent field reads as zero, false or empty, which lets formats grow. So does a
 * wrong one, which is also recorded in *err unless that holds a failure already: start with a
 * zeroed error, and test err->code after the last field. Results belong to `object`. */

json_object *pin_json_parse(const char *text, size_t length, struct pin_error *err);

json_object *pin_get(json_object *object, const char *key); /* NULL if absent */
int64_t pin_get_int(json_object *object, const char *key, int64_t most, struct pin_error *err);
bool pin_get_bool(json_object *object, const char *key, struct pin_error *err);
const char *pin_get_text(json_object *object, const char *key, struct pin_error *err);

/* The length of the array in `key`, and one of its items. */
size_t pin_get_length(json_object *object, const char *key, struct pin_error *err);
json_object *pin_get_item(json_object *object, const char *key, size_t index);

/* Whether a JSON array has this text among its items. */
bool pin_json_lists(json_object *array, const char *text);

/* The index of the field's text in `names`, which ends with NULL. */
unsigned pin_get_choice(json_object *object, const char *key, const char *const names[],
                        struct pin_error *err);

/* The caller frees this one. It is NULL only if *err holds a failure. */
hwloc_bitmap_t pin_get_set(json_object *object, const char *key, struct pin_error *err);
