/* PMI_process_mapping, "(vector,(first host,hosts,ranks each),...)", which tells a library which
 * ranks share a host. Without it, every rank asks for the host name of every other. */
#pragma once

#include "launcher/job/layout.h"

/* These return a text for the caller to free, or NULL if it would be too long for a reply. */

char *mapping_spell_out(const struct layout *layout);

/* Only the shortest pattern that repeats up to the last rank. */
char *mapping_of_pattern(const struct layout *layout);
