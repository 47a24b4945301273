#include "launcher/fabric/ports.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_admitted(const struct pin_port *port, const char *wanted)
{
    if (!wanted || !*wanted || strcmp(wanted, "all") == 0)
        return true;
    bool negated = wanted[0] == '^', named = false;
    char *list = xstrdup(wanted + negated), *rest = list;
    for (const char *name; (name = strsep(&rest, ","));)
        named |= strcmp(name, port->name) == 0 || strcmp(name, port->device) == 0;
    free(list);
    return named != negated;
}

static int score(const struct pin_port *port)
{
    if (!pin_port_is_active(port))
        return 0;
    return strcmp(port->link_layer, "InfiniBand") == 0 ? 2 : 1;
}

static int fail_without_port(const struct pin_ports *ports, const char *wanted,
                             struct pin_error *err)
{
    if (!ports->items)
        return pin_fail(err, PIN_INVALID,
                        "no RDMA device: see that a card is fitted and its driver is loaded");
    bool any_active = false;
    char *states = xstrdup("");
    for (size_t i = 0; i < ports->count; i++) {
        const struct pin_port *port = &ports->items[i];
        char *longer = xformat("%s%s%s is %s", states, i ? ", " : "", port->name, port->state);
        free(states);
        states = longer;
        any_active |= pin_port_is_active(port);
    }
    if (any_active)
        pin_fail(err, PIN_INVALID, "UCX_NET_DEVICES=%s names no active RDMA port (%s)", wanted,
                 states);
    else
        pin_fail(err, PIN_INVALID, "no active RDMA port (%s): %s", states,
                 pin_port_cure(&ports->items[0]));
    pin_make_printable(err->text);
    free(states);
    return -1;
}

int ports_choose(const char *wanted, struct pin_port *chosen, struct pin_error *err)
{
    struct pin_ports ports = pin_ports_read();
    *chosen = (struct pin_port){0};
    int best_score = -1;
    for (size_t i = 0; i < ports.count; i++) {
        const struct pin_port *port = &ports.items[i];
        if (is_admitted(port, wanted) && score(port) > best_score) {
            *chosen = *port;
            best_score = score(port);
        }
    }
    int result = pin_port_is_active(chosen) ? 0 : fail_without_port(&ports, wanted, err);
    free(ports.items);
    return result;
}

static int gid_score(const struct pin_port *port, unsigned index)
{
    static const char ipv4[] = "0000:0000:0000:0000:0000:ffff:";
    char file[PIN_PORT_TEXT], type[PIN_PORT_TEXT], gid[PIN_PORT_TEXT];
    snprintf(file, sizeof file, "gid_attrs/types/%u", index);
    pin_port_attribute(port, file, type);
    if (!type[0])
        return 0;
    snprintf(file, sizeof file, "gids/%u", index);
    pin_port_attribute(port, file, gid);
    int reach = strncmp(gid, "fe80", 4) == 0 ? 1 : 2; /* link-local, or global IPv6 */
    if (strncmp(gid, ipv4, strlen(ipv4)) == 0)
        reach = 3;
    return 2 * reach + (strcmp(type, "RoCE v2") == 0);
}

uint8_t port_best_gid(const struct pin_port *port)
{
    unsigned best = 0;
    int best_score = 0;
    for (unsigned index = 0; index <= UINT8_MAX; index++) {
        int candidate = gid_score(port, index);
        if (candidate > best_score) {
            best = index;
            best_score = candidate;
        }
    }
    return (uint8_t)best;
}

static void add_addresses(struct strings *addresses, const struct pin_port *port)
{
    char file[PIN_PORT_TEXT], text[PIN_PORT_TEXT], address[PIN_PORT_TEXT + 4];
    pin_port_attribute(port, "lid", text);
    snprintf(address, sizeof address, "LID %lu", strtoul(text, NULL, 0));
    strings_add(addresses, address);
    for (unsigned index = 0; index <= UINT8_MAX; index++) {
        struct in6_addr gid;
        snprintf(file, sizeof file, "gids/%u", index);
        pin_port_attribute(port, file, text);
        if (inet_pton(AF_INET6, text, &gid) != 1 || IN6_IS_ADDR_UNSPECIFIED(&gid))
            continue;
        snprintf(address, sizeof address, "GID %s", inet_ntop(AF_INET6, &gid, text, sizeof text));
        strings_add(addresses, address);
    }
}

struct strings ports_addresses(void)
{
    struct pin_ports ports = pin_ports_read();
    struct strings addresses = {0};
    for (size_t i = 0; i < ports.count; i++)
        add_addresses(&addresses, &ports.items[i]);
    free(ports.items);
    return addresses;
}
