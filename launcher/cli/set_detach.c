/* The options of jobs that outlive the login. */
#include <string.h>

#include "launcher/cli/setters.h"

enum { MAX_NAME_BYTES = 64 };

int set_detach_file(struct parser *p, const char *value)
{
    if (value && !*value)
        return refuse(p->err, "name a file after the '=', or leave that out for pin-ID.out");
    replace_text(&p->job->detach_file, value);
    return 0;
}

/* pinctl takes a name where it takes an option or the number of a job. */
int set_name(struct parser *p, const char *value)
{
    if (strlen(value) > MAX_NAME_BYTES)
        return refuse(p->err, "a name has at most %d bytes; shorten it", MAX_NAME_BYTES);
    replace_text(&p->job->name, value);
    if (!*value || *value == '-' || strcmp(pin_make_printable(p->job->name), value) != 0)
        return refuse(p->err, "give a name of printable characters that does not start with '-'");
    return 0;
}
