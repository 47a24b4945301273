/* Ends the processes that a job's ranks leave on a host. */
#pragma once

#include "launcher/reach/tree.h"

/* Kills and reaps every descendant of the caller, a subreaper, but pind and the tree's children. */
void cleanup_kill(const struct tree *tree);
