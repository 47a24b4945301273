/* The fabric check's report: a table of hosts, a table of links, and what is wrong or differs. */
#pragma once

#include <stdio.h>

#include "launcher/fabric/record.h"

/* Returns the number of faults. */
size_t fabric_report(FILE *out, const struct host_record *hosts, size_t nhosts,
                     const struct link_record *links, size_t nlinks);
