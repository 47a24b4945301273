/* What ranks tell each other: in fences, connections and groups, or fetched on demand. */
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/wireup/pmix/server.h"

static size_t own_world(void)
{
    return server.config.layout->world_info.world;
}

static void send_tagged(enum frame_type type, size_t arg, const struct upcall *call)
{
    uplink_send_tagged(server.config.up, type, arg, call->tag, call->bytes, call->length);
}

static hwloc_bitmap_t ranks_in(const struct upcall *call, size_t world)
{
    hwloc_bitmap_t ranks = must(hwloc_bitmap_alloc());
    for (const pmix_proc_t *proc = call->procs; proc < call->procs + call->nprocs; proc++) {
        if (server_world_of(proc) != world)
            continue;
        if (proc->rank < JOB_MAX_RANKS)
            hwloc_bitmap_set(ranks, proc->rank);
        else /* a wildcard */
            hwloc_bitmap_fill(ranks);
    }
    return ranks;
}

static size_t count_hosts(const struct upcall *call)
{
    const struct layout *layout = server.config.layout;
    hwloc_bitmap_t ranks = ranks_in(call, own_world()), hosts = must(hwloc_bitmap_alloc());
    hwloc_bitmap_clr_range(ranks, (unsigned)layout->size, -1);
    PIN_FOREACH (rank, ranks)
        hwloc_bitmap_set(hosts, (unsigned)layout_run_of(layout, (size_t)rank)->node_id);
    size_t count = (size_t)hwloc_bitmap_weight(hosts);
    hwloc_bitmap_free(ranks);
    hwloc_bitmap_free(hosts);
    return count;
}

/* Makes the tag the same wherever a member is: "2 connect 0:0-3 1:0-". */
static void handle_collective(struct upcall *call)
{
    hwloc_bitmap_t worlds = must(hwloc_bitmap_alloc());
    for (size_t i = 0; i < call->nprocs; i++)
        hwloc_bitmap_set(worlds, (unsigned)server_world_of(&call->procs[i]));
    struct evbuffer *tag = must(evbuffer_new());
    evbuffer_add_printf(tag, "%d %s", hwloc_bitmap_weight(worlds), call->tag);
    PIN_FOREACH (world, worlds) {
        char *list = NULL;
        hwloc_bitmap_t ranks = ranks_in(call, (size_t)world);
        hwloc_bitmap_list_asprintf(&list, ranks);
        evbuffer_add_printf(tag, " %d:%s", world, (char *)must(list));
        free(list);
        hwloc_bitmap_free(ranks);
        server_register_other_world((size_t)world);
    }
    free(call->tag);
    call->tag = must(strndup(buffer_bytes(tag), evbuffer_get_length(tag)));
    send_tagged(FRAME_COLLECT, count_hosts(call), call);
    upcall_await(call);
    evbuffer_free(tag);
    hwloc_bitmap_free(worlds);
}

/* `call` has the kind of collective as its tag. */
static pmix_status_t post_collective(struct upcall call, const pmix_proc_t procs[], size_t nprocs,
                                     const char *bytes, size_t length)
{
    for (size_t i = 0; i < nprocs; i++) {
        if (server_world_of(&procs[i]) == MAX_WORLDS) {
            free(call.tag);
            return PMIX_ERR_NOT_FOUND;
        }
    }
    call.handle = handle_collective;
    call.procs = memcpy(xcalloc(nprocs, sizeof *procs), procs, nprocs * sizeof *procs);
    call.nprocs = nprocs;
    upcall_post(call, bytes, length);
    return PMIX_SUCCESS;
}

static void finish_with_data(struct upcall *call, const struct frame *frame)
{
    bool missing = frame->type == FRAME_FETCHED && !frame->arg;
    upcall_set_bytes(call, frame->body, frame->length);
    call->done.modex(missing ? PMIX_ERR_NOT_FOUND : PMIX_SUCCESS, call->length ? call->bytes : NULL,
                     call->length, call->done_data, upcall_free, call);
}

static void finish_connection(struct upcall *call, const struct frame *frame)
{
    (void)frame;
    call->done.op(PMIX_SUCCESS, call->done_data);
    upcall_free(call);
}

struct group_result {
    pmix_info_t info[3];
    pmix_data_array_t members;
    struct upcall *call;
};

static void free_group_result(void *context)
{
    struct group_result *result = context;
    result->call->bytes = result->info[2].value.data.bo.bytes; /* NULL if the library took them */
    upcall_free(result->call);
    free(result);
}

static void finish_group(struct upcall *call, const struct frame *frame)
{
    struct group_result *result = xcalloc(1, sizeof *result);
    upcall_set_bytes(call, frame->body, frame->length);
    *result = (struct group_result){
        .info = {INFO(PMIX_GROUP_CONTEXT_ID, PMIX_SIZE, size, frame->arg),
                 INFO(PMIX_GROUP_MEMBERSHIP, PMIX_DATA_ARRAY, darray, &result->members),
                 INFO(PMIX_GROUP_ENDPT_DATA, PMIX_BYTE_OBJECT, bo.bytes, call->bytes)},
        .members = {PMIX_PROC, call->nprocs, call->procs},
        .call = call};
    result->info[2].value.data.bo.size = call->length;
    call->done.info(PMIX_SUCCESS, result->info, PIN_COUNT(result->info) - !call->length,
                    call->done_data, free_group_result, result);
}

static void handle_fetch(struct upcall *call)
{
    send_tagged(FRAME_FETCH, 0, call);
    upcall_await(call);
}

/* NOLINTBEGIN(misc-unused-parameters): the library dictates these signatures */

static pmix_status_t on_fence(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                              size_t ninfo, char *bytes, size_t length, pmix_modex_cbfunc_t done,
                              void *data)
{
    struct upcall call = {
        .finish = finish_with_data, .tag = xstrdup("fence"), .done.modex = done, .done_data = data};
    pmix_status_t status = post_collective(call, procs, nprocs, bytes, length);
    free(bytes); /* the one argument that the library gives away */
    return status;
}

static pmix_status_t on_connect(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                                size_t ninfo, pmix_op_cbfunc_t done, void *data)
{
    struct upcall call = {
        .finish = finish_connection, .tag = xstrdup("connect"), .done.op = done, .done_data = data};
    return post_collective(call, procs, nprocs, NULL, 0);
}

static pmix_status_t on_group(pmix_group_operation_t operation, char name[],
                              const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                              size_t ninfo, pmix_info_cbfunc_t done, void *data)
{
    if (operation != PMIX_GROUP_CONSTRUCT) /* nothing is kept of a group */
        return PMIX_OPERATION_SUCCEEDED;
    const pmix_value_t *given = info_find(info, ninfo, PMIX_GROUP_ENDPT_DATA);
    struct upcall call = {.finish = finish_group,
                          .tag = xformat("group %s", name),
                          .done.info = done,
                          .done_data = data};
    return post_collective(call, procs, nprocs, given ? given->data.bo.bytes : NULL,
                           given ? given->data.bo.size : 0);
}

static pmix_status_t on_fetch(const pmix_proc_t *proc, const pmix_info_t info[], size_t ninfo,
                              pmix_modex_cbfunc_t done, void *data)
{
    size_t world = server_world_of(proc);
    if (world == MAX_WORLDS || proc->rank >= JOB_MAX_RANKS)
        return PMIX_ERR_NOT_FOUND;
    char *tag =
        xformat("%zu %u %zu %d", world, proc->rank, own_world(), server.config.part->ranks[0]);
    upcall_post(
        (struct upcall){handle_fetch, finish_with_data, tag, .done.modex = done, .done_data = data},
        NULL, 0);
    return PMIX_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */

void exchange_add_callbacks(pmix_server_module_t *module)
{
    module->fence_nb = on_fence;
    module->connect = module->disconnect = on_connect;
    module->group = server.library.serves_groups ? on_group : NULL;
    module->direct_modex = on_fetch;
}

/* What other agents fetch from this one. */

static struct strings early_fetches;
static bool has_begun;

static void handle_found(struct upcall *call)
{
    send_tagged(FRAME_FETCHED, call->event.code == PMIX_SUCCESS, call);
    upcall_free(call);
}

static void on_found(pmix_status_t status, char *bytes, size_t length, void *tag)
{
    upcall_post((struct upcall){.handle = handle_found, .tag = tag, .event.code = status}, bytes,
                status == PMIX_SUCCESS ? length : 0);
}

static void find(const char *tag)
{
    char *rest, *copy = xstrdup(tag);
    size_t world = strtoul(tag, &rest, 10);
    pmix_proc_t proc = server_proc(world, (pmix_rank_t)strtoul(rest, NULL, 10));
    if (server.library.PMIx_server_dmodex_request(&proc, on_found, copy) != PMIX_SUCCESS)
        on_found(PMIX_ERROR, NULL, 0, copy);
}

void exchange_begin(void)
{
    has_begun = true;
    for (size_t i = 0; i < early_fetches.count; i++)
        find(early_fetches.items[i]);
    strings_clear(&early_fetches);
}

void pmix_receive(const char *tag, const struct frame *frame)
{
    if (frame->type != FRAME_FETCH)
        upcall_answer(tag, frame);
    else if (has_begun)
        find(tag);
    else
        strings_add(&early_fetches, tag);
}
