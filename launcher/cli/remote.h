/* The settings that say how other hosts are reached. */
#ifndef PINRUN_CLI_REMOTE_H
#define PINRUN_CLI_REMOTE_H

#include "launcher/cli/parser.h"

/* Hydra's: a kind of launcher, such as ssh or slurm, and that launcher's program and arguments. */
setter set_launcher, set_launcher_program, set_launcher_arguments;

/* A command in place of ssh; Open MPI's list of such commands; and more arguments for either. */
setter set_remote_shell, set_rsh_agent, set_rsh_arguments;

setter set_x_forwarding, set_launch_agent, set_connect_timeout;

/* Sets job->starter and job->remote_shell, once the hosts are known. */
int remote_resolve(struct parser *p);
void remote_clear(struct remote *remote);

#endif
