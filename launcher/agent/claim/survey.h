/* Telling the head what this host has for the job. It leaves the job's claim alone. */
#pragma once

#include "launcher/agent/claim/cores.h"

struct survey {
    struct cores *cores;
    struct pin_ask ask;
    struct event *again; /* while the daemon delays it */
    bool has_waited;     /* and has said so */
};

void survey_init(struct survey *survey, struct cores *cores);

/* Answers a FRAME_SURVEY, now or when the daemon has. */
void survey_start(struct survey *survey);
