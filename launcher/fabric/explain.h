/* Puts a link's failure in words: between which hosts, from what size, and what to look at. */
#pragma once

#include <stdio.h>

#include "launcher/fabric/record.h"

/* These two are for a link that did not pass. The size is 0 if it could not be connected. */
uint32_t link_failing_size(const struct link_record *link);
void link_explain(FILE *out, const struct link_record *link);

/* In place of the status of a failed completion, where a library has kept that to itself. */
enum { STATUS_UNTOLD = INT32_MAX };

/* The completion status whose name, as libibverbs has it, is in the text; or 0. */
uint32_t status_named(const char *text);

/* How much it says about the cause. When one side fails, the other only times out, or is told that
 * its peer refused. */
int outcome_significance(const struct outcome *outcome);

void outcome_print(FILE *out, const char *host, const struct outcome *outcome); /* a line */
const char *outcome_advice(const struct outcome *outcome); /* what to look at */
