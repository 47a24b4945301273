/* Offers the ranks PMI and PMIx at once, so that nobody has to name their MPI library. */
#pragma once

#include "launcher/agent/wireup/pmix/pmix.h"

struct wireup;

/* Copies the configuration, whose pointers must stay valid. */
struct wireup *wireup_create(const struct pmix_config *config);

/* Adds the variables that lead any rank to both servers. */
void wireup_export(const struct wireup *wireup, struct strings *env);

/* Returns the rank's end of its PMI socket (/dev/null if it has a port instead), for the caller to
 * close, or -1. The rank must find it under wireup_pmi_number(). `env` gets the variables that are
 * this rank's alone. */
int wireup_connect(struct wireup *wireup, size_t local_rank, struct strings *env);
int wireup_pmi_number(const struct wireup *wireup);

/* Serves a rank's last requests before its exit is judged: MPI_Abort returns in some libraries. */
void wireup_catch_up(struct wireup *wireup, size_t local_rank);

/* Takes the frames that concern it, and ignores the rest. */
void wireup_receive(struct wireup *wireup, const struct frame *frame);
