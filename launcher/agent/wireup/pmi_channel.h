/* How one rank reaches the PMI server: over a socket that it inherits, or a port of its own. It
 * also notices when the process that joined through it has ended. */
#pragma once

#include "launcher/agent/wireup/pmi/pmi.h"

struct pmi_channel;

/* It lasts as long as the loop. */
struct pmi_channel *pmi_channel_create(struct event_base *base, struct pmi *pmi, size_t local_rank);

/* Returns the rank's end, for the caller to close, or -1. */
int pmi_channel_open_socket(struct pmi_channel *channel);

/* Returns a loopback port that admits only the user and root, or -1. */
int pmi_channel_open_port(struct pmi_channel *channel);

/* The process whose request is being served, or 0 if it is unknown. */
pid_t pmi_channel_sender(const struct pmi_channel *channel);

void pmi_channel_send(const struct pmi_channel *channel, const char *reply);

/* Serves what has arrived so far. */
void pmi_channel_catch_up(struct pmi_channel *channel);
