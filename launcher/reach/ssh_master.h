/* ssh connections that outlive a launch, for the next one. Each is held by an OpenSSH master, and
 * serves one job at a time: so no job slows or ends another, and sshd's MaxSessions is never met.
 */
#pragma once

#include "launcher/reach/start.h"

/* The place of a master, which may or may not be running. */
struct ssh_master {
    char name[24]; /* of its socket; empty for none */
    int persist_seconds;
};

/* Takes one for this process, until that exits. There is none if the connection to this host must
 * not be reused, or if other jobs have them all. All calls must have the same settings. */
struct ssh_master ssh_master_take(const struct start_settings *settings, const char *host);

/* As ssh_mux_open(). Returns -1 unless the master runs. */
int ssh_master_open_session(const struct ssh_master *master, const char *command, int link,
                            int errors);

/* As child_exec(), for an ssh that is also to start the master. */
void ssh_master_exec(const struct ssh_master *master, const struct strings *command, char **envp)
    __attribute__((noreturn));

void ssh_master_end(const struct ssh_master *master);
