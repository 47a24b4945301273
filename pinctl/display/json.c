/* The form for scripts. */
#include "pinctl/display/display.h"

int display_json(json_object *json, struct pin_error *err)
{
    const char *line = pin_json_line(json);
    if (!line)
        return pin_fail_memory(err);
    puts(line);
    return 0;
}
