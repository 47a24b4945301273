#include "libpin/client/details.h"

#include <stdio.h>

#include "libpin/client/proto.h"

enum { MOST_ARGUMENTS = 64, MOST_BYTES = 2048 };

static json_object *printable(const char *text, size_t size)
{
    char copy[MOST_BYTES];
    snprintf(copy, MIN(size, sizeof copy), "%s", text);
    return pin_json_text(pin_make_printable(copy));
}

static json_object *copy_arguments(json_object *details)
{
    json_object *arguments = json_object_new_array();
    size_t count = pin_get_length(details, "arguments", NULL), room = MOST_BYTES - 1, i = 0;
    for (; i < count && i < MOST_ARGUMENTS; i++) {
        json_object *item = pin_get_item(details, "arguments", i);
        size_t length = (size_t)json_object_get_string_len(item);
        if (length > room)
            break;
        room -= length;
        pin_json_append(&arguments,
                        printable(length ? json_object_get_string(item) : "", MOST_BYTES));
    }
    if (i < count)
        pin_json_append(&arguments, pin_json_text("..."));
    return arguments;
}

json_object *pin_details_copy(json_object *details)
{
    return PIN_OBJECT(
        {"name", printable(pin_get_text(details, "name", NULL), PIN_NAME_SIZE)},
        {"arguments", copy_arguments(details)},
        {"directory", printable(pin_get_text(details, "directory", NULL), MOST_BYTES)});
}
