#include "launcher/fabric/probe.h"

#include <stdlib.h>

#include "launcher/fabric/board.h"
#include "launcher/fabric/report.h"
#include "launcher/fabric/transfer.h"
#include "launcher/util/alloc.h"

/* The hosts that have a working port form a ring, in which link i runs from member i to the next.
 * A host is on one link at a time, so that none slows another: even links take the first turn, odd
 * ones the second, and the link that closes an odd ring the third. */
enum { NTURNS = 3 };

struct probe {
    struct board board;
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
    return rank_at(probe, link, side) == probe->board.rank;
}

static size_t turn_of(const struct probe *probe, size_t link)
{
    return link % 2 == 0 && link + 1 == probe->nmembers ? 2 : link % 2;
}

static void form_ring(struct probe *probe)
{
    const struct board *board = &probe->board;
    probe->hosts = xcalloc(board->size, sizeof *probe->hosts);
    probe->members = xcalloc(board->size, sizeof *probe->members);
    endpoint_open(&probe->endpoint, &probe->hosts[board->rank]);
    board_post(board, "host", &probe->hosts[board->rank], sizeof *probe->hosts);
    board_barrier(board);
    for (size_t rank = 0; rank < board->size; rank++) {
        board_read(board, "host", rank, &probe->hosts[rank], sizeof *probe->hosts);
        if (probe->hosts[rank].trouble.code == PIN_OK)
            probe->members[probe->nmembers++] = rank;
    }
    /* Messages go both ways, so two hosts need only one link. */
    probe->nlinks = probe->nmembers == 2 ? 1 : probe->nmembers;
}

static void share_outcomes(const struct probe *probe, const char *topic)
{
    board_post(&probe->board, topic, probe->outcomes, sizeof probe->outcomes);
    board_barrier(&probe->board);
}

static struct link_record read_link(const struct probe *probe, const char *topic, size_t link)
{
    struct link_record record;
    for (enum side side = 0; side < NSIDES; side++) {
        struct outcome outcomes[NSIDES];
        size_t rank = rank_at(probe, link, side);
        board_read(&probe->board, topic, rank, outcomes, sizeof outcomes);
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
            int error = endpoint_connect(&probe->endpoint, side, &probe->hosts[probe->board.rank],
                                         &probe->hosts[rank_at(probe, link, !side)]);
            if (error)
                probe->outcomes[side] = (struct outcome){END_REFUSED, .detail = (uint32_t)error};
        }
    }
    share_outcomes(probe, "connected");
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
        board_barrier(&probe->board);
    }
    share_outcomes(probe, "tested");
}

static size_t report(const struct probe *probe)
{
    struct link_record *links = xcalloc(probe->nlinks, sizeof *links);
    for (size_t link = 0; link < probe->nlinks; link++)
        links[link] = read_link(probe, "tested", link);
    size_t nfaults = fabric_report(stdout, probe->hosts, probe->board.size, links, probe->nlinks);
    free(links);
    return nfaults;
}

int fabric_probe_main(void)
{
    struct probe probe = {0};
    board_open(&probe.board);
    form_ring(&probe);
    connect_links(&probe);
    test_links(&probe);
    endpoint_close(&probe.endpoint);
    size_t nfaults = probe.board.rank == 0 ? report(&probe) : 0;

    /* A failing status ends the job, so the others must be through by then. */
    board_barrier(&probe.board);
    board_close(&probe.board);
    free(probe.members);
    free(probe.hosts);
    return nfaults > 0 || fflush(stdout) != 0;
}
