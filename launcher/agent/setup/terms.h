/* What a request says beyond cores: whether the claim may move, whom it waits for, and how far its
 * guessed widths can be trusted. */
#pragma once

#include "launcher/agent/setup/part.h"

/* Once the programs have been found. */
void terms_add(struct part *part);

/* Whether its variables make an OpenMP runtime bind its threads. */
bool terms_binds_threads(const struct program *program);

bool terms_uses_openmp(const struct program *program); /* itself, and not through a library */
