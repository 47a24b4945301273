/* This host's RDMA ports as sysfs shows them. Like libibverbs, it looks under SYSFS_PATH if that
 * is set. */
#pragma once

#include "libpin/sys/base.h"

enum { PIN_PORT_TEXT = 72 };

/* What sysfs does not tell is empty. */
struct pin_port {
    char name[PIN_PORT_TEXT]; /* mlx5_0:1 */
    char device[PIN_PORT_TEXT];
    uint8_t number;
    char state[PIN_PORT_TEXT]; /* ACTIVE, INIT, DOWN */
    char link_layer[PIN_PORT_TEXT];
    char rate[PIN_PORT_TEXT];
    char firmware[PIN_PORT_TEXT];
    char board[PIN_PORT_TEXT];
};

struct pin_ports {
    struct pin_port *items; /* sorted by name; the caller frees them */
    size_t count;
};

/* None, if memory ran out. */
struct pin_ports pin_ports_read(void);

/* Reads the first line of `file` in the port's folder. */
void pin_port_attribute(const struct pin_port *port, const char *file, char text[PIN_PORT_TEXT]);

bool pin_port_is_active(const struct pin_port *port);

/* What to do about a port that is not. */
const char *pin_port_cure(const struct pin_port *port);
