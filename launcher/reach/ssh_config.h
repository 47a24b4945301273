/* What ssh's command line and files say about reusing its connections. `ssh -G` would cost a
 * process for each host, and cannot tell "ControlMaster no" from the default. So they are read
 * here, and whatever is in doubt counts against reuse. */
#pragma once

#include "launcher/util/alloc.h"

struct ssh_config {
    struct strings lines;    /* all that were read */
    struct strings excluded; /* patterns of the hosts whose connections must not be reused */
    struct strings sent;     /* patterns of the variables that ssh sends */
};

/* `command` is ssh and its options. Excludes all hosts unless that program is OpenSSH's. */
struct ssh_config ssh_config_read(const struct strings *command);

/* `destination` is HOST or USER@HOST. */
bool ssh_config_allows_reuse(const struct ssh_config *config, const char *destination);

/* This process's variables that ssh would send. The caller clears the list. */
struct strings ssh_config_sent_env(const struct ssh_config *config);
