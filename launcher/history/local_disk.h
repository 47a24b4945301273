/* Telling a local disk from a file server, without waiting for one that does not answer. */
#pragma once

#include <stdbool.h>

/* False also where that cannot be told at once, as before Linux 5.12. */
bool is_on_local_disk(const char *path);
