/* Apptainer and Singularity, which share the host's network and so need only variables. */
#pragma once

#include "launcher/agent/container/invocation.h"
#include "launcher/agent/setup/part.h"

extern const struct runtime apptainer_runtime;

void apptainer_prepare(const struct program *program, const struct invocation *command,
                       struct strings *env, const struct uplink *up);
