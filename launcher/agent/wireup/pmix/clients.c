/* Which ranks are connected, and which of them have entered MPI. The library tells of a lost client
 * late and differently in each release, so this goes by the connections that are relayed to it. */
#include <arpa/inet.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/wireup/pmix/server.h"

int server_local_rank(pmix_rank_t rank)
{
    const struct part *part = server.config.part;
    for (size_t i = 0; i < part->nranks; i++) {
        if ((pmix_rank_t)part->ranks[i] == rank)
            return (int)i;
    }
    return -1;
}

static void notify(const struct mpi_event *event)
{
    const struct mpi_listener *listener = &server.config.listener;
    listener->notice(listener->context, event);
}

static void notify_if_vanished(size_t local_rank)
{
    struct client *client = &server.clients[local_rank];
    if (client->joined <= client->connections)
        return;
    client->joined = client->connections;
    notify(&(struct mpi_event){.kind = MPI_EVENT_VANISHED, .local_rank = local_rank});
}

void clients_on_event(const struct mpi_event *event)
{
    struct client *client = &server.clients[event->local_rank];
    if (event->kind == MPI_EVENT_JOINED) {
        client->joined++;
        notify_if_vanished(event->local_rank);
    } else if (event->kind == MPI_EVENT_FINALIZED && client->joined > 0) {
        client->joined--;
    }
    notify(event);
}

/* A client states its user and group, and the library refuses any but the job's. In a rootless
 * container they have other numbers. The relay has already asked the kernel who calls. */
static void translate_ids(char *bytes, size_t length)
{
    static const char mark[] = {'n', 'a', 't', 'i', 'v', 'e', 0, /* and their size: */ 0, 0, 0, 8};
    const uint32_t ids[] = {geteuid(), getegid()};
    char *found = memmem(bytes, length, mark, sizeof mark);
    if (found && (size_t)(found - bytes) + sizeof mark + sizeof ids <= length)
        memcpy(found + sizeof mark, ids, sizeof ids);
}

/* In every release the handshake has the namespace, a NUL, and the rank in network order. */
int pmix_client_identify(char *bytes, size_t length)
{
    pmix_proc_t proc = server_own_proc(0);
    size_t name_size = strlen(proc.nspace) + 1;
    const char *name = memmem(bytes, length, proc.nspace, name_size);
    uint32_t rank;
    if (!name || (size_t)(name - bytes) + name_size + sizeof rank > length)
        return -1;
    translate_ids(bytes, (size_t)(name - bytes));
    memcpy(&rank, name + name_size, sizeof rank);
    int local_rank = server_local_rank(ntohl(rank));
    if (local_rank >= 0)
        server.clients[local_rank].connections++;
    return local_rank;
}

void pmix_client_closed(size_t local_rank)
{
    pmix_catch_up();
    server.clients[local_rank].connections--;
    notify_if_vanished(local_rank);
}
