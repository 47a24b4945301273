#include "launcher/agent/wireup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/agent/machine.h"
#include "launcher/agent/pmi.h"
#include "launcher/agent/relay.h"
#include "launcher/agent/spawn.h"
#include "launcher/exit.h"
#include "launcher/reach/remains.h"

#define BARRIER_TAG "pmi " /* and the group */

/* PMIx 4 select()s on its own descriptors, and aborts if one is 1024 or more. */
enum { LOW_DESCRIPTORS = 32, FEW_RANKS = 128 };

struct pmi_socket {
    struct wireup *wireup;
    struct event *readable;
    struct evbuffer *unfinished;
};

struct wireup {
    struct pmix_config config;
    char *kvs_name;
    struct pmi *pmi;
    struct pmi_socket *sockets; /* by local rank */
    int pmi_number;             /* held open here, so that nothing else that a rank keeps has it */
    int relay_port;
    int pmix_port; /* 0 until it is started, -1 if that failed */
    int low[LOW_DESCRIPTORS];
    size_t nlow;
};

/* The socket's buffer holds any reply, as a rank waits for each before it asks again. */
static void send_reply(void *context, size_t local_rank, const char *line)
{
    const struct pmi_socket *socket = &((struct wireup *)context)->sockets[local_rank];
    if (socket->readable)
        send(event_get_fd(socket->readable), line, strlen(line), MSG_NOSIGNAL);
}

static void enter_barrier(void *context, const char *group, size_t nhosts, const char *news,
                          size_t length)
{
    char *tag = xformat(BARRIER_TAG "%s", group);
    uplink_send_tagged(((struct wireup *)context)->config.up, FRAME_COLLECT, nhosts, tag, news,
                       length);
    free(tag);
}

static void ask_head(void *context, size_t local_rank, json_object *request)
{
    uplink_send(((struct wireup *)context)->config.up, FRAME_ASK, local_rank, request);
}

static const char *topology_file(void *context)
{
    return machine_file(((struct wireup *)context)->config.folder);
}

static EVENT_HANDLER(on_pmi, struct pmi_socket, socket)
{
    struct wireup *wireup = socket->wireup;
    ssize_t got = buffer_read(socket->unfinished, event_get_fd(socket->readable));
    bool closed = got == 0 || (got < 0 && errno != EAGAIN);
    size_t local_rank = (size_t)(socket - wireup->sockets);
    for (char *line; (line = evbuffer_readln(socket->unfinished, NULL, EVBUFFER_EOL_LF));) {
        pmi_request(wireup->pmi, local_rank, line);
        free(line);
    }
    bool endless = evbuffer_get_length(socket->unfinished) > PMI_MAX_LINE;
    if (endless)
        pmi_refuse_endless_line(wireup->pmi, local_rank);
    if (closed || endless)
        event_close(&socket->readable);
}

static int pmix_port(void *context)
{
    struct wireup *wireup = context;
    if (wireup->pmix_port != 0)
        return wireup->pmix_port;
    while (wireup->nlow > 0)
        close(wireup->low[--wireup->nlow]);
    struct pin_error err;
    if ((wireup->pmix_port = pmix_start(&wireup->config, &err)) < 0)
        uplink_fail(wireup->config.up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
    return wireup->pmix_port;
}

struct wireup *wireup_create(const struct pmix_config *config)
{
    const struct part *part = config->part;
    struct wireup *wireup = xcalloc(1, sizeof *wireup);
    *wireup = (struct wireup){.config = *config,
                              .kvs_name = remains_kvs_name(part->brief->token),
                              .sockets = xcalloc(part->nranks, sizeof *wireup->sockets),
                              .pmi_number = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, SPAWN_KEPT_FDS),
                              .relay_port = relay_listen(config->base, pmix_port, wireup)};
    wireup->pmi = pmi_create(
        &(struct pmi_config){.kvs_name = wireup->kvs_name,
                             .layout = config->layout,
                             .ranks = part->ranks,
                             .nranks = part->nranks,
                             .listener = config->listener,
                             .reply = send_reply,
                             .barrier = enter_barrier,
                             .ask = ask_head,
                             .topology_file = part->hands_topology ? topology_file : NULL,
                             .context = wireup});
    while (part->nranks > FEW_RANKS && wireup->nlow < LOW_DESCRIPTORS)
        wireup->low[wireup->nlow++] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (config->layout->standing.world > 0)
        config->listener.notice(config->listener.context,
                                &(struct mpi_event){.kind = MPI_EVENT_CONNECTED});
    return wireup;
}

void wireup_export(const struct wireup *wireup, struct strings *env)
{
    static const char *const addresses[] = {"PMIX_SERVER_URI41", "PMIX_SERVER_URI4",
                                            "PMIX_SERVER_URI3", "PMIX_SERVER_URI21",
                                            "PMIX_SERVER_URI2"};
    /* With no loopback the port is -1: Open MPI then fails, instead of running as lone ranks. */
    for (size_t i = 0; i < PIN_COUNT(addresses); i++)
        env_set(env, addresses[i], PMIX_SERVER_NAME ".0;tcp4://127.0.0.1:%d", wireup->relay_port);
    size_t world = wireup->config.layout->standing.world;
    env_set(env, "PMIX_NAMESPACE", PMIX_NAMESPACE_FORMAT, wireup->config.part->brief->secret,
            world);
    if (world > 0)
        env_put(env, "PMI_SPAWNED=1");
    env_set(env, "PMIX_HOSTNAME", "%s", wireup->config.layout->names.items[wireup->config.share]);
    env_put(env, "PMIX_GDS_MODULE=hash");
}

int wireup_connect(struct wireup *wireup, size_t local_rank, struct strings *env)
{
    env_set(env, "PMI_FD", "%d", wireup->pmi_number);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    struct pmi_socket *socket = &wireup->sockets[local_rank];
    *socket = (struct pmi_socket){wireup,
                                  watch_new(wireup->config.base, ends[0], EV_READ, on_pmi, socket),
                                  must(evbuffer_new())};
    event_add(socket->readable, NULL);
    return ends[1];
}

int wireup_pmi_number(const struct wireup *wireup)
{
    return wireup->pmi_number;
}

void wireup_catch_up(struct wireup *wireup, size_t local_rank)
{
    if (wireup->sockets[local_rank].readable)
        on_pmi_body(&wireup->sockets[local_rank]);
    pmix_catch_up();
}

static void take_answer(struct wireup *wireup, const struct frame *frame)
{
    char ticket[16];
    snprintf(ticket, sizeof ticket, "%u", frame->arg);
    if (frame->arg < wireup->config.part->nranks)
        pmi_answer(wireup->pmi, frame->arg, frame->json);
    else
        pmix_receive(ticket, frame);
}

static void take_tagged(struct wireup *wireup, struct frame frame)
{
    const char *tag = frame.body, *end = memchr(tag, '\0', frame.length);
    if (!end)
        return;
    frame.body = end + 1;
    frame.length -= (size_t)(frame.body - tag);
    if (strncmp(tag, BARRIER_TAG, strlen(BARRIER_TAG)) == 0)
        pmi_leave_barrier(wireup->pmi, tag + strlen(BARRIER_TAG), frame.body, frame.length);
    else
        pmix_receive(tag, &frame);
}

void wireup_receive(struct wireup *wireup, const struct frame *frame)
{
    if (frame->type == FRAME_ANSWER)
        take_answer(wireup, frame);
    else if (frame->type == FRAME_COLLECTED || frame->type == FRAME_FETCH ||
             frame->type == FRAME_FETCHED)
        take_tagged(wireup, *frame);
}
