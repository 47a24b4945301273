/* Following CPUs that go offline and come back. The daemon checks whenever it has work. */
#ifndef PIND_HOTPLUG_H
#define PIND_HOTPLUG_H

#include "daemon/node.h"

/* Returns whether it has replaced node->topo. Granted claims keep their CPUs, online or not; the
 * caller fits the waiters anew. */
bool hotplug_follow(struct node *node);

#endif
