#include "pinctl/jobs/arguments.h"

int jobs_parse(const char *command, char **args, struct ctl_option options[], size_t noptions,
               size_t most)
{
    size_t count = 0;
    for (char **rest = args; *rest;) {
        if (ctl_parse(rest, options, noptions, &rest) != 0)
            return CTL_EXIT_USAGE;
        if (*rest)
            args[count++] = *rest++;
    }
    args[count] = NULL;
    if (count == 0)
        return ctl_usage("%s needs the id or the name of a job", command);
    return count > most ? ctl_usage("%s takes one job", command) : 0;
}
