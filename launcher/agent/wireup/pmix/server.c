#include "launcher/agent/wireup/pmix/server.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct server server;

static int channel[2] = {-1, -1};
/* Only the loop's thread uses this. The oldest is first. */
static TAILQ_HEAD(, upcall) unanswered = TAILQ_HEAD_INITIALIZER(unanswered);

void pmix_catch_up(void)
{
    struct upcall *call;
    while (channel[0] >= 0 && read(channel[0], &call, sizeof call) == sizeof call)
        call->handle(call);
}

static void on_upcalls(void *context)
{
    (void)context;
    pmix_catch_up();
}

int upcalls_open(struct pin_error *err)
{
    if (pipe2(channel, O_CLOEXEC) < 0)
        return pin_fail_errno(err, "cannot start the PMIx server");
    fcntl(channel[0], F_SETFL, O_NONBLOCK);
    return event_add(watch_new(server.config.base, channel[0], EV_READ, on_upcalls, NULL), NULL);
}

void upcall_set_bytes(struct upcall *call, const char *bytes, size_t length)
{
    free(call->bytes);
    call->length = length;
    call->event.text = call->bytes = xcalloc(length + 1, 1);
    if (length > 0)
        memcpy(call->bytes, bytes, length);
}

void upcall_post(struct upcall fields, const char *bytes, size_t length)
{
    struct upcall *call = xcalloc(1, sizeof *call);
    *call = fields;
    upcall_set_bytes(call, bytes, length);
    if (write(channel[1], &call, sizeof call) < 0)
        die("cannot pass on a PMIx request");
}

static void handle_event(struct upcall *call)
{
    clients_on_event(&call->event);
    upcall_free(call);
}

void upcall_post_event(const pmix_proc_t *proc, enum mpi_event_kind kind, int code,
                       const char *text)
{
    int local_rank = server_local_rank(proc->rank);
    if (local_rank >= 0)
        upcall_post((struct upcall){.handle = handle_event,
                                    .event = {kind, (size_t)local_rank, code, NULL}},
                    text, text ? strlen(text) : 0);
}

void upcall_await(struct upcall *call)
{
    TAILQ_INSERT_TAIL(&unanswered, call, link);
}

void upcall_answer(const char *tag, const struct frame *frame)
{
    struct upcall *call = TAILQ_FIRST(&unanswered);
    while (call && strcmp(call->tag, tag) != 0)
        call = TAILQ_NEXT(call, link);
    if (!call)
        return;
    TAILQ_REMOVE(&unanswered, call, link);
    call->finish(call, frame);
}

void upcall_free(void *context)
{
    struct upcall *call = context;
    json_object_put(call->request);
    free(call->procs);
    free(call->bytes);
    free(call->tag);
    free(call);
}

pmix_proc_t server_proc(size_t world, pmix_rank_t rank)
{
    pmix_proc_t proc = {.rank = rank};
    snprintf(proc.nspace, sizeof proc.nspace, PMIX_NAMESPACE_FORMAT,
             server.config.part->jobspec->secret, world);
    return proc;
}

pmix_proc_t server_own_proc(pmix_rank_t rank)
{
    return server_proc(server.config.layout->world_info.world, rank);
}

size_t server_world_of(const pmix_proc_t *proc)
{
    const char *at = strrchr(proc->nspace, '@');
    size_t world = at ? strtoul(at + 1, NULL, 10) : MAX_WORLDS;
    bool is_of_job = strcmp(proc->nspace, server_proc(world, 0).nspace) == 0;
    return is_of_job ? MIN(world, MAX_WORLDS) : MAX_WORLDS;
}

/* Its ranks have a server of their own, so even those on this host count as remote. */
void server_register_other_world(size_t world)
{
    static bool known[MAX_WORLDS];
    if (world == server.config.layout->world_info.world || known[world])
        return;
    known[world] = true;
    pmix_proc_t proc = server_proc(world, 0);
    pmix_info_t info = INFO_TEXT(PMIX_JOBID, proc.nspace);
    server.library.PMIx_server_register_nspace(proc.nspace, 0, &info, 1, NULL, NULL);
}
