/* Puts a link's failure in words: between which hosts, from what size, and what to look at. */
#pragma once

#include <stdio.h>

#include "launcher/fabric/record.h"

/* These two are for a link that did not pass. The size is 0 if it could not be connected. */
uint32_t link_failing_size(const struct link_record *link);
void link_explain(FILE *out, const struct link_record *link);
