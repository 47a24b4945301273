/* The values of --map-by, --rank-by and --bind-to, which Open MPI and Hydra share. */
#ifndef PINRUN_CLI_POLICY_H
#define PINRUN_CLI_POLICY_H

#include "launcher/cli/parser.h"

#define HINT_NAME_CPUS "use --gpus-per-rank or --cpus-per-rank, or name the CPUs"

setter set_mapping, set_ranking, set_binding;
setter set_ranks_per_socket, set_counts_threads, set_rankfile;
setter set_ppr;  /* "N:OBJECT" */
setter set_pool; /* logical cores to place within */

/* Each rank to its own CPUs, written as for cpulist_read_sets(). */
int bind_to_sets(struct parser *p, const char *cpus, const char *between, char within);

/* Only the order within a host, for dialects that say nothing of hosts by it. */
void lay_out(struct parser *p, enum pin_order order, enum pin_level level);

/* So many ranks in each object of each host. */
void map_per_object(struct parser *p, size_t count, enum pin_level level);

#endif
