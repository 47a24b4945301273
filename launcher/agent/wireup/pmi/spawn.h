/* Requests to spawn. PMI-1 has for each program "mcmd=spawn", a line a field, and "endcmd". PMI-2
 * has one message, in which each program begins with the field "subcmd". */
#ifndef PINRUN_AGENT_WIREUP_PMI_SPAWN_H
#define PINRUN_AGENT_WIREUP_PMI_SPAWN_H

#include "launcher/util/alloc.h"

/* One rank's PMI-1 request so far. Starts zeroed. */
struct pmi_spawn {
    json_object *fields; /* of the program under way; NULL between programs */
    json_object *programs, *notes;
};

/* Whether the line belongs to such a request. */
bool pmi_spawn_wants(const struct pmi_spawn *spawn, const char *line);

/* After the last line, returns the body of a FRAME_REQUEST, which the caller frees. Else NULL. */
json_object *pmi_spawn_take(struct pmi_spawn *spawn, int rank, char *line);

void pmi_spawn_clear(struct pmi_spawn *spawn);

/* The same body, from the NAME=VALUE fields of a PMI-2 request. */
json_object *pmi_spawn_from_fields(const struct strings *fields, int rank);

#endif
