#include "launcher/fabric/endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "launcher/util/value.h"

/* A lost packet is sent again after 4 us * 2^18, about a second. Six tries end within the
 * deadline; seven would mean for ever on some devices. */
enum { RETRY_TIMEOUT = 18, RETRIES = 6 };
enum { NOT_READY_TIMER = 20 /* 10 ms */, HOP_LIMIT = 64 };

static uint32_t mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/* The smallest MTU that holds so many bytes. */
static enum ibv_mtu mtu_code(uint32_t bytes)
{
    enum ibv_mtu mtu = IBV_MTU_256;
    while (mtu < IBV_MTU_4096 && mtu_bytes(mtu) < bytes)
        mtu++;
    return mtu;
}

/* Leaves *value alone if the variable is unset or leaves the choice to the library. */
static int read_setting(const char *name, uint32_t limit, uint32_t *value, struct pin_error *err)
{
    const char *text = getenv(name) ?: "";
    if (!*text || is_one_of(text, "auto default"))
        return 0;
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    if (*end || number > limit)
        return pin_fail(err, PIN_INVALID, "%s=%s is not a number up to %u", name, text, limit);
    *value = (uint32_t)number;
    return 0;
}

static int read_settings(struct endpoint *endpoint, struct host_record *host)
{
    uint32_t index = port_best_gid(&host->port), mtu = 0;
    if (read_setting("UCX_IB_GID_INDEX", UINT8_MAX, &index, &host->trouble) < 0 ||
        read_setting("UCX_IB_PATH_MTU", mtu_bytes(IBV_MTU_4096), &mtu, &host->trouble) < 0)
        return -1;
    if (mtu && mtu != mtu_bytes(mtu_code(mtu)))
        return pin_fail(&host->trouble, PIN_INVALID,
                        "UCX_IB_PATH_MTU=%u is not 256, 512, 1024, 2048 or 4096", mtu);
    endpoint->gid_index = (uint8_t)index;
    host->forced_mtu = mtu;
    return 0;
}

static int open_device(struct endpoint *endpoint, const char *name, struct pin_error *err)
{
    struct ibv_device **devices = endpoint->verbs.get_device_list(NULL), *device = NULL;
    for (size_t i = 0; devices && devices[i]; i++) {
        if (strcmp(devices[i]->name, name) == 0)
            device = devices[i];
    }
    if (!device)
        pin_fail(err, PIN_SYSTEM,
                 "the kernel has %s, but libibverbs does not find it: load ib_uverbs, install the "
                 "card's provider (ibverbs-providers), and see that /dev/infiniband is there",
                 name);
    else if (device->transport_type == IBV_TRANSPORT_IWARP)
        pin_fail(err, PIN_INVALID, "%s is an iWARP device, which this check cannot use; try rping",
                 name);
    else if (!(endpoint->context = endpoint->verbs.open_device(device)))
        pin_fail(err, PIN_SYSTEM, "cannot open %s (%m): look at the modes in /dev/infiniband",
                 name);
    if (devices)
        endpoint->verbs.free_device_list(devices);
    return endpoint->context ? 0 : -1;
}

static int query_port(struct endpoint *endpoint, struct host_record *host)
{
    const struct pin_port *port = &host->port;
    struct ibv_port_attr attributes = {0};
    union ibv_gid gid;
    /* The exported function has an older name for the same structure. */
    errno = endpoint->verbs.query_port(endpoint->context, port->number, (void *)&attributes);
    if (errno)
        return pin_fail_errno(&host->trouble, "cannot query %s", port->name);
    host->port_mtu = mtu_bytes(attributes.active_mtu);
    host->address.lid = attributes.lid;
    endpoint->routed = attributes.link_layer == IBV_LINK_LAYER_ETHERNET ||
                       (attributes.flags & IBV_QPF_GRH_REQUIRED);

    int error =
        endpoint->verbs.query_gid(endpoint->context, port->number, endpoint->gid_index, &gid);
    if (error || (gid.global.subnet_prefix == 0 && gid.global.interface_id == 0))
        return pin_fail(&host->trouble, PIN_INVALID,
                        "%s has no address at GID index %u: give its network interface an IP "
                        "address, or correct UCX_IB_GID_INDEX",
                        port->name, endpoint->gid_index);
    memcpy(host->address.gid, gid.raw, sizeof gid.raw);
    return 0;
}

static int fail_to_allocate(struct host_record *host, const char *what)
{
    if (errno != ENOMEM || host->locked_memory == UINT64_MAX)
        return pin_fail_errno(&host->trouble, "cannot %s on %s", what, host->port.name);
    return pin_fail(
        &host->trouble, PIN_SYSTEM,
        "cannot %s on %s, as locked memory is limited (ulimit -l); MPI jobs will fail or "
        "hang. Set memlock to unlimited in /etc/security/limits.conf, and "
        "LimitMEMLOCK=infinity for the services of sshd and the batch system",
        what, host->port.name);
}

static int allocate(struct endpoint *endpoint, struct host_record *host)
{
    const struct verbs *verbs = &endpoint->verbs;
    if (!(endpoint->domain = verbs->alloc_pd(endpoint->context)))
        return fail_to_allocate(host, "create a protection domain");
    endpoint->buffers = xcalloc(NSIDES, sizeof *endpoint->buffers);
    endpoint->region = verbs->reg_mr(endpoint->domain, endpoint->buffers,
                                     NSIDES * sizeof *endpoint->buffers, IBV_ACCESS_LOCAL_WRITE);
    if (!endpoint->region)
        return fail_to_allocate(host, "register memory");
    endpoint->completions =
        verbs->create_cq(endpoint->context, NSIDES * NOPERATIONS, NULL, NULL, 0);
    if (!endpoint->completions)
        return fail_to_allocate(host, "create a completion queue");

    for (size_t side = 0; side < NSIDES; side++) {
        struct ibv_qp_init_attr attributes = {
            .send_cq = endpoint->completions,
            .recv_cq = endpoint->completions,
            .cap = {.max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1},
            .qp_type = IBV_QPT_RC,
            .sq_sig_all = 1,
        };
        if (!(endpoint->queue_pairs[side] = verbs->create_qp(endpoint->domain, &attributes)))
            return fail_to_allocate(host, "create a reliable connection");
        host->address.queue_pair[side] = endpoint->queue_pairs[side]->qp_num;
    }
    return 0;
}

void endpoint_open(struct endpoint *endpoint, struct host_record *host)
{
    struct pin_error *err = &host->trouble;
    struct rlimit limit = {0};
    *endpoint = (struct endpoint){0};
    pin_host_name(host->name, sizeof host->name);
    getrlimit(RLIMIT_MEMLOCK, &limit);
    host->locked_memory = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;

    if (ports_choose(getenv("UCX_NET_DEVICES"), &host->port, err) < 0 ||
        read_settings(endpoint, host) < 0 || verbs_load(&endpoint->verbs, err) < 0 ||
        open_device(endpoint, host->port.device, err) < 0 || query_port(endpoint, host) < 0 ||
        allocate(endpoint, host) < 0)
        pin_make_printable(err->text);
}

void endpoint_close(struct endpoint *endpoint)
{
    for (size_t side = 0; side < NSIDES; side++) {
        if (endpoint->queue_pairs[side])
            endpoint->verbs.destroy_qp(endpoint->queue_pairs[side]);
    }
    if (endpoint->completions)
        endpoint->verbs.destroy_cq(endpoint->completions);
    if (endpoint->region)
        endpoint->verbs.dereg_mr(endpoint->region);
    if (endpoint->domain)
        endpoint->verbs.dealloc_pd(endpoint->domain);
    if (endpoint->context)
        endpoint->verbs.close_device(endpoint->context);
    free(endpoint->buffers);
}

/* A connection is set up in three steps, each of which takes its own part of the attributes. */
static const struct {
    enum ibv_qp_state state;
    int mask;
} steps[] = {
    {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
    {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                      IBV_QP_MAX_QP_RD_ATOMIC},
};

int endpoint_connect(const struct endpoint *endpoint, enum side side,
                     const struct host_record *host, const struct host_record *peer)
{
    struct ibv_qp_attr attributes = {
        .port_num = host->port.number,
        .path_mtu = mtu_code(path_mtu(host, peer)),
        .dest_qp_num = peer->address.queue_pair[!side],
        .ah_attr = {.dlid = peer->address.lid,
                    .port_num = host->port.number,
                    .is_global = endpoint->routed,
                    .grh = {.sgid_index = endpoint->gid_index, .hop_limit = HOP_LIMIT}},
        .min_rnr_timer = NOT_READY_TIMER,
        .timeout = RETRY_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRIES,
    };
    memcpy(attributes.ah_attr.grh.dgid.raw, peer->address.gid, sizeof peer->address.gid);
    for (size_t i = 0; i < PIN_COUNT(steps); i++) {
        attributes.qp_state = steps[i].state;
        int error = endpoint->verbs.modify_qp(endpoint->queue_pairs[side], &attributes,
                                              IBV_QP_STATE | steps[i].mask);
        if (error)
            return error;
    }
    return endpoint_post(endpoint, side, RECEIVE, LARGEST_MESSAGE);
}

int endpoint_post(const struct endpoint *endpoint, enum side side, enum operation operation,
                  uint32_t size)
{
    uint64_t id = side * NOPERATIONS + operation;
    struct ibv_sge buffer = {(uintptr_t)endpoint->buffers[side][operation], size,
                             endpoint->region->lkey};
    if (operation == RECEIVE) {
        struct ibv_recv_wr request = {.wr_id = id, .sg_list = &buffer, .num_sge = 1}, *refused;
        return ibv_post_recv(endpoint->queue_pairs[side], &request, &refused);
    }
    struct ibv_send_wr *refused,
        request = {.wr_id = id, .sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_SEND};
    return ibv_post_send(endpoint->queue_pairs[side], &request, &refused);
}
