/* The setters that several dialects share, and the set_*.c file that has each. */
#pragma once

#include "launcher/cli/parser.h"

/* set_common.c */

setter set_ranks_per_host, set_width, set_gpus, set_excluded, set_crowding;
setter set_timeout, set_pinning, set_report, set_interface, set_directory, set_path;
setter set_default_hostfile, set_default_hosts, set_nolocal;
setter set_optional_hostfile; /* a default that may name no host, as Open MPI installs one */

/* set_detach.c */

setter set_detach_file, set_name;

/* set_debugging.c */

setter set_pty, set_tool, set_gtool, set_gtool_file;

/* Completes job->tools, and refuses the modes that have no use for a terminal or a tool. */
int debugging_resolve(struct parser *p);

/* set_environment.c */

setter define_for_job, define_for_segment; /* NAME=VALUE, or a name and p->second */
setter set_genv_list, set_env_list, exclude_for_job, exclude_for_segment; /* NAME,NAME... */

/* Open MPI's -x: NAME=VALUE, or a pattern for inherited variables. */
int export_variable(struct parser *p, enum layer layer, const char *word);

/* Adds to a variable that holds a list, such as PATH, for the whole job. */
enum list_end { AT_FRONT, AT_BACK };
void extend_variable(struct parser *p, const char *name, enum list_end end, char separator,
                     const char *item);

/* Gives p->segment its variables, once all its settings have been read. */
void environment_fill(const struct parser *p);

/* set_output.c */

setter set_output, set_display; /* the lists of --output and --display */
setter set_output_folder, set_tagging;

/* These fill a field of job->output with one of the patterns of launcher/head/redirect.h. */
int set_pattern(struct parser *p, char **field, const char *pattern);
int set_file_pattern(struct parser *p, char **field, const char *pattern);

/* set_policy.c */

setter set_mapping, set_ranking, set_binding;
setter set_ranks_per_socket, set_counts_threads, set_rankfile;
setter set_ppr;  /* "N:OBJECT" */
setter set_pool; /* logical cores to place within */

/* Binds each rank to its own CPUs, written as for cpulist_read_sets(). */
int bind_to_sets(struct parser *p, const char *cpus, const char *between, char within);

/* Sets the order of ranks within a host, and leaves the choice of hosts as it is. */
void set_core_order(struct parser *p, enum pin_order order, enum pin_level level);

/* set_remote.c */

setter set_launcher, set_launcher_program, set_launcher_arguments; /* Hydra's -launcher... */
setter set_remote_shell, set_rsh_agent, set_rsh_arguments;         /* in place of ssh */
setter set_x_forwarding, set_launch_agent, set_connect_timeout;

/* Sets job->starter and job->remote_shell, once the hosts are known. */
int remote_resolve(struct parser *p);
void remote_clear(struct remote *remote);

/* set_runtime.c */

setter set_runtime_options; /* the list of --runtime-options */
setter set_keep_going;      /* whether the other ranks go on, however one fails */
setter set_status_is_fatal, set_finalize_optional, set_exec_agent, set_dry_run, set_limits;
setter check_forwarded_signals; /* refuses a list with a signal that pinrun does not pass on */
