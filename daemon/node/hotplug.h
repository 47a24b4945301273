/* Following CPUs that go offline and come back. The daemon checks whenever it has work. */
#pragma once

#include "daemon/node/node.h"

/* Returns whether it has replaced node->topo. Granted claims keep their CPUs, online or not; the
 * caller fits the waiters anew. */
bool hotplug_follow(struct node *node);
