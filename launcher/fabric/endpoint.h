/* A probe's open RDMA port: a reliable connection, and its buffers, for each side. */
#pragma once

#include "launcher/fabric/record.h"
#include "launcher/fabric/verbs.h"

enum operation { SEND, RECEIVE, NOPERATIONS };

struct endpoint {
    struct verbs verbs;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_cq *completions;
    struct ibv_qp *queue_pairs[NSIDES];
    struct ibv_mr *region;
    uint8_t (*buffers)[NOPERATIONS][LARGEST_MESSAGE]; /* for each side */
    uint8_t gid_index;
    bool routed; /* it is addressed by GID, as on Ethernet and on InfiniBand's virtual ports */
};

/* Chooses and opens a port, and fills in all of the zeroed *host, including any trouble. The
 * endpoint is to be closed either way. */
void endpoint_open(struct endpoint *endpoint, struct host_record *host);
void endpoint_close(struct endpoint *endpoint);

/* These two return 0 or an errno. */

/* Connects one side to the other side of `peer`, and posts its first receive. */
int endpoint_connect(const struct endpoint *endpoint, enum side side,
                     const struct host_record *host, const struct host_record *peer);

/* The completion's wr_id will be side * NOPERATIONS + operation. */
int endpoint_post(const struct endpoint *endpoint, enum side side, enum operation operation,
                  uint32_t size);
