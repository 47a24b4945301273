/* --hosts: running a command of pinctl on several hosts, which pinrun reaches. */
#pragma once

#include "libpin/sys/json.h"

/* `words` are the command and its arguments, up to a NULL. *answers becomes the JSON of --hosts,
 * which the caller frees: for each host the object that it printed, or else its name, with an
 * "error" if it failed. Returns the exit status; if *answers is NULL, it has said why. */
int hosts_run(const char *hosts, const char *const words[], json_object **answers);
