/* Naming the jobs, processes and drains that keep a claim from having cores to itself. */
#pragma once

#include "daemon/node/node.h"

enum { BLOCKERS_SIZE = 320 };

/* Names what a claim waits for or, if it was placed, who shares its cores. */
void blockers_describe(struct node *node, const struct claim *claim, char text[BLOCKERS_SIZE]);

/* Names the processes outside Pin on the GPUs of a claim that was placed. */
void blockers_describe_gpus(const struct claim *claim, char text[BLOCKERS_SIZE]);
