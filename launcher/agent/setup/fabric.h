/* Tells each MPI library, in its own terms, what its ranks are to talk over. */
#pragma once

#include "launcher/agent/setup/config_files.h"
#include "launcher/job/job.h"

struct fabric_choice {
    enum fabric fabric;    /* FABRIC_AUTO leaves each library's choice alone */
    bool is_preference;    /* it yields to a library's variables and files */
    const char *interface; /* or NULL */
    bool has_gpu;          /* this host */
};

/* Sets the variables for the choice in the ranks' `env`. Old names in I_MPI_FABRICS are brought up
 * to date for an Intel MPI that no longer knows them.
 *
 * Returns 0, or -1 if this host lacks the interface, or an active port for verbs. Where verbs are
 * only preferred, it acts as for FABRIC_AUTO and returns 1 with a warning in *err. No message
 * names the host. */
int fabric_configure(struct strings *env, const struct config_files *config,
                     const struct fabric_choice *choice, struct pin_error *err);
