#include "libpin/topo/ports.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *sysfs(void)
{
    const char *path = getenv("SYSFS_PATH");
    return path ? path : "/sys";
}

void pin_port_attribute(const struct pin_port *port, const char *file, char text[PIN_PORT_TEXT])
{
    pin_read_textf(text, PIN_PORT_TEXT, "%s/class/infiniband/%s/ports/%u/%s", sysfs(), port->device,
                   port->number, file);
    text[strcspn(text, "\n")] = '\0';
    pin_make_printable(text);
}

/* `path` ends in DEVICE/ports/NUMBER, and is cut up. */
static void read_port(char *path, struct pin_port *port)
{
    char *number = strrchr(path, '/') + 1;
    number[-(int)strlen("/ports/")] = '\0';
    snprintf(port->device, sizeof port->device, "%s", strrchr(path, '/') + 1);
    port->number = (uint8_t)strtoul(number, NULL, 10);
    snprintf(port->name, sizeof port->name, "%s:%u", port->device, port->number);

    char state[PIN_PORT_TEXT];
    pin_port_attribute(port, "state", state);
    snprintf(port->state, sizeof port->state, "%s", state + strspn(state, "0123456789: "));
    pin_port_attribute(port, "link_layer", port->link_layer);
    pin_port_attribute(port, "rate", port->rate);
    pin_port_attribute(port, "../../fw_ver", port->firmware);
    pin_port_attribute(port, "../../board_id", port->board);
}

struct pin_ports pin_ports_read(void)
{
    struct pin_ports ports = {0};
    glob_t found = {0};
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/class/infiniband/*/ports/[0-9]*", sysfs());
    if (glob(pattern, 0, NULL, &found) == 0) {
        ports.items = calloc(found.gl_pathc, sizeof *ports.items);
        for (; ports.items && ports.count < found.gl_pathc; ports.count++)
            read_port(found.gl_pathv[ports.count], &ports.items[ports.count]);
    }
    globfree(&found);
    return ports;
}

bool pin_port_is_active(const struct pin_port *port)
{
    return strcmp(port->state, "ACTIVE") == 0;
}

const char *pin_port_cure(const struct pin_port *port)
{
    if (strcmp(port->state, "INIT") == 0 || strcmp(port->state, "ARMED") == 0)
        return "the link is up, but no subnet manager has set it up: see that opensm runs";
    if (strcmp(port->link_layer, "Ethernet") == 0)
        return "check the cable, and that its network interface is up";
    return "check the cable and the port on the switch";
}
