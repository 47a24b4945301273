#include "launcher/agent/setup/torch.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/exit.h"

/* A port that is bound, but not listened on, is given to nobody who asks for any free one. Rank 0
 * can still bind it, since both set SO_REUSEADDR. Returns -1 on failure. */
static int reserve_port(sa_family_t family)
{
    /* Both families have the port in the same place, and zeros for "any". */
    struct sockaddr_in6 address = {.sin6_family = family};
    socklen_t length = sizeof address;
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, length) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &length) == 0)
        return ntohs(address.sin6_port);
    pin_close(&fd);
    return -1;
}

/* The job may know this host as "localhost", or by an alias that only ssh understands. */
static bool serves_other_hosts(const char *name)
{
    struct addrinfo *found;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return false;
    char number[NI_MAXHOST] = "";
    getnameinfo(found->ai_addr, found->ai_addrlen, number, sizeof number, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
    return strncmp(number, "127.", strlen("127.")) != 0 && strcmp(number, "::1") != 0;
}

void torch_offer_rendezvous(const struct part *part, bool alone, const struct uplink *up)
{
    if (!part->jobspec->job.torch || part->ranks[0] != 0)
        return;
    int port = reserve_port(AF_INET6);
    if (port < 0 && (port = reserve_port(AF_INET)) < 0) {
        uplink_fail(up, FAILURE_OF_HOST, EXIT_LAUNCHER,
                    "no port is free for --torch: %s; widen net.ipv4.ip_local_port_range",
                    strerror(errno));
        return;
    }
    char host[HOST_NAME_MAX + 1];
    gethostname(host, sizeof host);
    const char *address = alone ? "127.0.0.1" : serves_other_hosts(up->name) ? up->name : host;
    uplink_send(
        up, FRAME_RENDEZVOUS, 0,
        must(PIN_OBJECT({"address", pin_json_text(address)}, {"port", pin_json_int(port)})));
}

/* Inherited values may be another job's, so only those on the command line count. */
static void set_rendezvous(struct strings *env, const struct segment *segment,
                           json_object *rendezvous)
{
    if (!env_get(&segment->settings, "MASTER_ADDR"))
        env_set(env, "MASTER_ADDR", "%s", pin_get_text(rendezvous, "address", NULL));
    if (!env_get(&segment->settings, "MASTER_PORT"))
        env_set(env, "MASTER_PORT", "%d", (int)pin_get_int(rendezvous, "port", UINT16_MAX, NULL));
}

static void set_defaults(struct strings *env, const struct job *job, size_t width)
{
    static const char *const interfaces[] = {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"};
    /* PyTorch would start a thread for each core of the host, whatever the mask. */
    if (!env_get(env, "OMP_NUM_THREADS"))
        env_set(env, "OMP_NUM_THREADS", "%zu", width);
    if (!env_get(env, "PYTHONUNBUFFERED"))
        env_put(env, "PYTHONUNBUFFERED=1");
    for (size_t i = 0; job->interface && i < PIN_COUNT(interfaces); i++) {
        if (!env_get(env, interfaces[i]))
            env_set(env, interfaces[i], "%s", job->interface);
    }
}

void torch_set_rank(struct strings *env, const struct part *part, const struct layout *layout,
                    size_t local_rank, const struct pin_domain *domain)
{
    size_t rank = (size_t)part->ranks[local_rank];
    const struct {
        const char *name;
        size_t value;
    } numbers[] = {{"RANK", rank},
                   {"WORLD_SIZE", layout->size},
                   {"LOCAL_RANK", local_rank},
                   {"LOCAL_WORLD_SIZE", part->nranks},
                   {"GROUP_RANK", layout_run_of(layout, rank)->node_id},
                   {"GROUP_WORLD_SIZE", layout->names.count},
                   {"ROLE_RANK", rank},
                   {"ROLE_WORLD_SIZE", layout->size},
                   {"TORCHELASTIC_RESTART_COUNT", 0},
                   {"TORCHELASTIC_MAX_RESTARTS", 0}};
    for (size_t i = 0; i < PIN_COUNT(numbers); i++)
        env_set(env, numbers[i].name, "%zu", numbers[i].value);
    env_put(env, "ROLE_NAME=default");
    /* Lightning and others start ranks of their own unless they find this. */
    env_set(env, "TORCHELASTIC_RUN_ID", "%s", part->jobspec->id);
    env_put(env, "TORCHELASTIC_USE_AGENT_STORE=False");
    set_rendezvous(env, part->of_rank[local_rank]->segment, layout->world_info.rendezvous);
    const struct job *job = &part->jobspec->job;
    set_defaults(env, job, domain && !job->floating ? domain->width : 1);
}
