/* Finds the job's MPI library, whose own launcher's variables, files and defaults then apply. */
#pragma once

#include "launcher/cli/command.h"

/* Sets p->mpi, p->variables_of and p->files_of. */
void library_find(struct parser *p, const struct command *command);

/* Whether an inherited variable, spelt as in the tables, applies to the job. */
bool library_reads_variable(const struct parser *p, const char *name);

/* Whether a host without a count of ranks gets a rank for each core, and not just one. */
bool library_fills_hosts(const struct parser *p);
