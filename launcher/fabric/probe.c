#include "launcher/fabric/probe.h"

#include <stdlib.h>

#include "launcher/fabric/kvs.h"
#include "launcher/fabric/report.h"
#include "launcher/fabric/transfer.h"
#include "launcher/util/alloc.h"

/* The hosts that have a working port form a ring, in which link i runs from member i to the next.
 * A host is on one link at a time, so that none slows another: even links take the first turn, odd
 * ones the second, and the link that closes an odd ring the third. */
enum { NTURNS = 3 };

struct probe {
    struct kvs kvs;
    struct endpoint endpoint;
    struct host_record *hosts; /* by rank */
    size_t *members;           /* ranks */
    size_t nmembers;
    size_t nlinks;
    struct outcome outcomes[NSIDES];
};

static size_t rank_at(const struct probe *probe, size_t link, enum side side)
{
    return probe->members[(link + side) % probe->nmembers];
}

static bool is_mine(const struct probe *probe, size_t link, enum side side)
{
    return rank_at(probe, link, side) == probe->kvs.rank;
}

static size_t turn_of(const struct probe *probe, size_t link)
{
    return link % 2 == 0 && link + 1 == probe->nmembers ? 2 : link % 2;
}

static void form_ring(struct probe *probe)
{
    const struct kvs *kvs = &probe->kvs;
    probe->hosts = xcalloc(kvs->size, sizeof *probe->hosts);
    probe->members = xcalloc(kvs->size, sizeof *probe->members);
    endpoint_open(&probe->endpoint, &probe->hosts[kvs->rank]);
    kvs_put(kvs, "host", &probe->hosts[kvs->rank], sizeof *probe->hosts);
    kvs_barrier(kvs);
    for (size_t rank = 0; rank < kvs->size; rank++) {
        kvs_get(kvs, "host", rank, &probe->hosts[rank], sizeof *probe->hosts);
        if (probe->hosts[rank].trouble.code == PIN_OK)
            probe->members[probe->nmembers++] = rank;
    }
    /* Messages go both ways, so two hosts need only one link. */
    probe->nlinks = probe->nmembers == 2 ? 1 : probe->nmembers;
}

static void exchange_outcomes(const struct probe *probe, const char *key)
{
    kvs_put(&probe->kvs, key, probe->outcomes, sizeof probe->outcomes);
    kvs_barrier(&probe->kvs);
}

static struct link_record read_link(const struct probe *probe, const char *key, size_t link)
{
    struct link_record record;
    for (enum side side = 0; side < NSIDES; side++) {
        struct outcome outcomes[NSIDES];
        size_t rank = rank_at(probe, link, side);
        kvs_get(&probe->kvs, key, rank, outcomes, sizeof outcomes);
        record.hosts[side] = &probe->hosts[rank];
        record.outcomes[side] = outcomes[side];
    }
    return record;
}

static void connect_links(struct probe *probe)
{
    for (size_t link = 0; link < probe->nlinks; link++) {
        for (enum side side = 0; side < NSIDES; side++) {
            if (!is_mine(probe, link, side))
                continue;
            int error = endpoint_connect(&probe->endpoint, side, &probe->hosts[probe->kvs.rank],
                                         &probe->hosts[rank_at(probe, link, !side)]);
            if (error)
                probe->outcomes[side] = (struct outcome){END_REFUSED, .detail = (uint32_t)error};
        }
    }
    exchange_outcomes(probe, "connected");
}

static void test_link(struct probe *probe, size_t link)
{
    struct outcome *caller = is_mine(probe, link, CALLER) ? &probe->outcomes[CALLER] : NULL;
    struct outcome *echo = is_mine(probe, link, ECHO) ? &probe->outcomes[ECHO] : NULL;
    if (!caller && !echo)
        return;
    struct link_record connected = read_link(probe, "connected", link);
    if (link_passed(&connected))
        transfer_run(&probe->endpoint, caller, echo);
}

static void test_links(struct probe *probe)
{
    for (size_t turn = 0; turn < NTURNS; turn++) {
        for (size_t link = 0; link < probe->nlinks; link++) {
            if (turn_of(probe, link) == turn)
                test_link(probe, link);
        }
        kvs_barrier(&probe->kvs);
    }
    exchange_outcomes(probe, "tested");
}

static size_t report(const struct probe *probe)
{
    struct link_record *links = xcalloc(probe->nlinks, sizeof *links);
    for (size_t link = 0; link < probe->nlinks; link++)
        links[link] = read_link(probe, "tested", link);
    size_t nfaults = fabric_report(stdout, probe->hosts, probe->kvs.size, links, probe->nlinks);
    free(links);
    return nfaults;
}

int fabric_probe_main(void)
{
    struct probe probe = {0};
    kvs_open(&probe.kvs);
    form_ring(&probe);
    connect_links(&probe);
    test_links(&probe);
    endpoint_close(&probe.endpoint);
    size_t nfaults = probe.kvs.rank == 0 ? report(&probe) : 0;

    /* A failing status ends the job, so the others must have finished by then. */
    kvs_barrier(&probe.kvs);
    kvs_close(&probe.kvs);
    free(probe.members);
    free(probe.hosts);
    return nfaults > 0 || fflush(stdout) != 0;
}
