/* ssh connections that outlive a launch, for the next one. Each is held by an OpenSSH master, and
 * serves one job at a time: so no job slows or ends another, and sshd's MaxSessions is never met.
 */
#pragma once

#include "launcher/reach/start.h"

/* The place of a master, which may or may not be running. */
struct ssh_master {
    char name[24]; /* of its socket; empty for none */
};

/* Takes one for this process, until that exits. There is none if the connection to this host must
 * not be reused, or if other jobs have them all. Otherwise this adds the options to `argv` by which
 * ssh becomes the master. All calls must have the same settings. */
struct ssh_master ssh_master_take(const struct start_settings *settings, const char *host,
                                  struct strings *argv);

/* As ssh_mux_open(). Returns -1 unless the master runs. */
int ssh_master_open_session(const struct ssh_master *master, const char *command, int link,
                            int errors);

/* In the child that is to run that ssh. */
void ssh_master_prepare(void);

void ssh_master_end(const struct ssh_master *master);
