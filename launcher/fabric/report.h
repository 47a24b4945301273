/* The fabric check's report: a table of hosts, a table of links, and what is wrong or differs. */
#ifndef PINRUN_FABRIC_REPORT_H
#define PINRUN_FABRIC_REPORT_H

#include <stdio.h>

#include "launcher/fabric/record.h"

/* Returns the number of faults. */
size_t fabric_report(FILE *out, const struct host_record *hosts, size_t nhosts,
                     const struct link_record *links, size_t nlinks);

#endif
