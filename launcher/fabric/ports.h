/* Choosing among this host's RDMA ports. */
#pragma once

#include "launcher/util/alloc.h"
#include "libpin/topo/ports.h"

/* Picks an active port, InfiniBand before Ethernet, among those that `wanted` (a value of
 * UCX_NET_DEVICES, or NULL) admits. If there is none, returns -1 with the reason and the cure;
 * *chosen is then the first port admitted, or zeroed. */
int ports_choose(const char *wanted, struct pin_port *chosen, struct pin_error *err);

/* The index of the address that a RoCE port is best reached at: version 2 over IPv4 if it can. */
uint8_t port_best_gid(const struct pin_port *port);

/* Those of all ports, as "LID 7" and "GID ::ffff:10.0.0.1". The caller clears the list. */
struct strings ports_addresses(void);
