/* Running this host's pinctl for a `pinctl --hosts` elsewhere. */
#pragma once

#include "launcher/job/jobspec.h"
#include "launcher/util/loop.h"
#include "launcher/wire/uplink.h"

/* Answers a FRAME_GET_STATUS once pinctl has ended. Its arguments are those of the job. */
void pinctl_start(struct event_base *base, const struct jobspec *jobspec, const struct uplink *up);
