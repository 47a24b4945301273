/* What the probes tell each other. Host records and outcomes are sent as raw bytes, so they
 * hold only integers of fixed width and text. */
#pragma once

#include "launcher/fabric/ports.h"

enum { LARGEST_MESSAGE = 4 << 20 };
enum { MESSAGE_DEADLINE_S = 10 };

/* A link joins a caller, which sends each message, to an echo, which answers in the same size. */
enum side { CALLER, ECHO, NSIDES };

struct address {
    uint32_t queue_pair[NSIDES];
    uint16_t lid;
    uint8_t gid[16];
};

struct host_record {
    char name[PIN_PORT_TEXT];
    struct pin_port port;
    uint64_t locked_memory; /* the limit, or UINT64_MAX */
    uint32_t port_mtu;      /* 0 if unknown */
    uint32_t forced_mtu;    /* from UCX_IB_PATH_MTU, or 0 */
    struct address address;
    struct pin_error trouble; /* why it is left out of the transfers, unless its code is PIN_OK */
};

enum ending {
    END_PASSED,
    END_REFUSED,    /* `detail` is the errno from connecting or posting */
    END_COMPLETION, /* `detail` is the completion's status */
    END_STALLED,
    END_CORRUPT, /* `detail` is the offset of the first wrong or missing byte */
};

/* The result on one side of a link. */
struct outcome {
    uint32_t ending;
    uint32_t detail;
    uint32_t vendor_error;
    uint32_t size;    /* of the message that failed; 0 if none was sent */
    uint32_t sending; /* it was this side's own message */
    /* The caller's best round trips, in nanoseconds. */
    uint64_t smallest_trip;
    uint64_t largest_trip;
};

struct link_record {
    const struct host_record *hosts[NSIDES];
    struct outcome outcomes[NSIDES];
};

static inline bool link_passed(const struct link_record *link)
{
    return link->outcomes[CALLER].ending == END_PASSED && link->outcomes[ECHO].ending == END_PASSED;
}

/* The MTU that a host uses towards a peer. Like MPI libraries, it takes the smaller port's. */
static inline uint32_t path_mtu(const struct host_record *host, const struct host_record *peer)
{
    return host->forced_mtu ? host->forced_mtu : MIN(host->port_mtu, peer->port_mtu);
}
