#include "launcher/agent/wireup/wireup.h"
#include "launcher/agent/setup/tool.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/setup/apps.h"
#include "launcher/agent/setup/exec.h"
#include "launcher/agent/setup/savings.h"
#include "launcher/agent/wireup/loopback.h"
#include "launcher/agent/wireup/pmi_channel.h"
#include "launcher/agent/wireup/relay.h"
#include "launcher/agent/wireup/wrapper.h"
#include "launcher/mpi/loaded.h"
#include "launcher/util/exit.h"
#include "launcher/util/value.h"
#include "libpin/sys/shm_folder.h"

#define BARRIER_TAG "pmi " /* and the group */

/* PMIx 4 select()s on its own descriptors, and aborts if one is 1024 or more. */
enum { LOW_DESCRIPTORS = 32, FEW_RANKS = 128 };

struct wireup {
    struct pmix_config config;
    char *kvs_name;
    struct pmi *pmi;
    struct pmi_channel **channels; /* by local rank */
    bool *by_port;                 /* by segment: its ranks reach PMI by a port */
    int pmi_number;     /* held open here, so that nothing else that a rank keeps has it */
    struct relay relay; /* to the PMIx server */
    int relay_port;
    int pmix_port; /* 0 until it is started, -1 if that failed */
    int low[LOW_DESCRIPTORS];
    size_t nlow;
};

static void send_reply(void *context, size_t local_rank, const char *reply)
{
    pmi_channel_send(((struct wireup *)context)->channels[local_rank], reply);
}

static void enter_barrier(void *context, const char *group, size_t nhosts, const char *new_keys,
                          size_t length)
{
    char *tag = xformat(BARRIER_TAG "%s", group);
    uplink_send_tagged(((struct wireup *)context)->config.up, FRAME_COLLECT, nhosts, tag, new_keys,
                       length);
    free(tag);
}

static void ask_head(void *context, size_t local_rank, json_object *request)
{
    uplink_send(((struct wireup *)context)->config.up, FRAME_REQUEST, local_rank, request);
}

static const char *topology_file(void *context)
{
    const struct pmix_config *config = &((struct wireup *)context)->config;
    return savings_topology_file(config->part, config->folder);
}

/* Flux's broker and its other programs do, as of 0.88. */
static bool needs_version_1_1(void *context, size_t local_rank)
{
    pid_t sender = pmi_channel_sender(((struct wireup *)context)->channels[local_rank]);
    char name[32];
    return pin_read_textf(name, sizeof name, "/proc/%d/comm", sender) > 0 &&
           (after_prefix(name, "flux-broker") || strcmp(name, "flux\n") == 0);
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
    else /* or the second of two replies would wait for the relay's delayed ACK */
        loopback_set_no_delay(wireup->pmix_port);
    return wireup->pmix_port;
}

/* PMI has no secret, so its port is opened only where the kernel tells who calls. */
static bool uses_port(const struct wireup *wireup, const struct program *program)
{
    const struct job *job = &wireup->config.part->jobspec->job;
    if (!program->segment || job->runs_pinrun || !(job->pmi_port || wrapper_needs_port(program)))
        return false;
    if (loopback_knows_callers())
        return true;
    if (job->pmi_port)
        uplink_warn(wireup->config.up, "pmi-port",
                    "-pmi-port is ignored on %s, where other users could not be kept from the "
                    "port; bring up the loopback interface, and load the tcp_diag module",
                    wireup->config.up->name);
    return false;
}

static void create_pmi(struct wireup *wireup)
{
    const struct pmix_config *config = &wireup->config;
    const struct part *part = config->part;
    wireup->pmi = pmi_create(
        &(struct pmi_config){.kvs_name = wireup->kvs_name,
                             .layout = config->layout,
                             .ranks = part->ranks,
                             .nranks = part->nranks,
                             .listener = config->listener,
                             .reply = send_reply,
                             .barrier = enter_barrier,
                             .ask = ask_head,
                             .topology_file = part->provides_topology ? topology_file : NULL,
                             .needs_version_1_1 = needs_version_1_1,
                             .context = wireup,
                             .is_intel_mpi = loaded_intel_mpi,
                             .memory_kinds = env_get(&part->of_rank[0]->segment->settings,
                                                     "OMPI_MCA_mpi_memory_alloc_kinds")});
    wireup->channels = xcalloc(part->nranks, sizeof(struct pmi_channel *));
    for (size_t i = 0; i < part->nranks; i++)
        wireup->channels[i] = pmi_channel_create(config->base, wireup->pmi, i);
    wireup->by_port = xcalloc(part->jobspec->job.nsegments, sizeof *wireup->by_port);
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++)
        wireup->by_port[i] = uses_port(wireup, &part->programs[i]);
}

struct wireup *wireup_create(const struct pmix_config *config)
{
    const struct part *part = config->part;
    struct wireup *wireup = xcalloc(1, sizeof *wireup);
    *wireup = (struct wireup){.config = *config,
                              .kvs_name = xstrdup(pin_shm_kvs_name(part->jobspec->token).text),
                              .pmi_number = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, EXEC_KEPT_FDS),
                              .relay = {config->base, pmix_port, pmix_client_identify,
                                        pmix_client_closed, .context = wireup}};
    wireup->relay_port = relay_listen(&wireup->relay);
    create_pmi(wireup);
    while (part->nranks > FEW_RANKS && wireup->nlow < LOW_DESCRIPTORS)
        wireup->low[wireup->nlow++] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (config->layout->world_info.world > 0)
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
    size_t world = wireup->config.layout->world_info.world;
    env_set(env, "PMIX_NAMESPACE", PMIX_NAMESPACE_FORMAT, wireup->config.part->jobspec->secret,
            world);
    if (world > 0)
        env_put(env, "PMI_SPAWNED=1");
    env_set(env, "PMIX_HOSTNAME", "%s", wireup->config.layout->names.items[wireup->config.node_id]);
    env_put(env, "PMIX_GDS_MODULE=hash");
    env_set(env, "OMPI_FILE_LOCATION", "%s", wireup->config.folder);
    apps_export(wireup->config.layout, wireup->config.part->jobspec->job.nsegments, env);
}

/* A tool is one more wrapper. */
static bool rank_uses_port(const struct wireup *wireup, size_t local_rank)
{
    const struct part *part = wireup->config.part;
    const struct program *program = part->of_rank[local_rank];
    struct tool tool;
    if (!tool_init(&tool, program, &part->jobspec->job, part->ranks[local_rank]))
        return wireup->by_port[program - part->programs];
    bool by_port = part_find_program(&tool.program, wireup->config.up) == 0 &&
                   uses_port(wireup, &tool.program);
    tool_clear(&tool);
    return by_port;
}

int wireup_connect(struct wireup *wireup, size_t local_rank, struct strings *env)
{
    const struct part *part = wireup->config.part;
    struct pmi_channel *channel = wireup->channels[local_rank];
    apps_export_command(part->of_rank[local_rank]->segment, env);
    if (!rank_uses_port(wireup, local_rank)) {
        env_set(env, "PMI_FD", "%d", wireup->pmi_number);
        return pmi_channel_open_socket(channel);
    }
    int port = pmi_channel_open_port(channel);
    env_set(env, "PMI_PORT", "127.0.0.1:%d", port);
    env_set(env, "PMI_ID", "%d", part->ranks[local_rank]);
    return port < 0 ? -1 : open("/dev/null", O_RDWR | O_CLOEXEC);
}

int wireup_pmi_number(const struct wireup *wireup)
{
    return wireup->pmi_number;
}

void wireup_catch_up(struct wireup *wireup, size_t local_rank)
{
    pmi_channel_catch_up(wireup->channels[local_rank]);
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
