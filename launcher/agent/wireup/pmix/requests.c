/* What ranks ask of the head: MPI's name service, and MPI_Comm_spawn. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/wireup/pmix/server.h"
#include "launcher/util/exit.h"

static void handle_request(struct upcall *call)
{
    static uint32_t sent;
    size_t ticket = PMIX_FIRST_TICKET + sent++ % INT32_MAX;
    call->tag = xformat("%zu", ticket);
    uplink_send(server.config.up, FRAME_REQUEST, ticket, json_object_get(call->request));
    upcall_await(call);
}

static pmix_status_t ask(struct upcall call, json_object *request)
{
    call.handle = handle_request;
    call.request = must(request);
    upcall_post(call, NULL, 0);
    return PMIX_SUCCESS;
}

static void finish_change(struct upcall *call, const struct frame *frame)
{
    pmix_status_t refusal = pin_get(call->request, "value") ? PMIX_EXISTS : PMIX_ERR_NOT_FOUND;
    call->done.op(frame->json ? PMIX_SUCCESS : refusal, call->done_data);
    upcall_free(call);
}

/* Open MPI also publishes bytes, which travel as numbers. */
static json_object *value_to_json(const pmix_value_t *value)
{
    if (value->type == PMIX_STRING)
        return pin_json_text(value->data.string);
    json_object *bytes = json_object_new_array();
    for (size_t i = 0; i < value->data.bo.size; i++)
        pin_json_append(&bytes, pin_json_int((unsigned char)value->data.bo.bytes[i]));
    return bytes;
}

/* The result borrows from both arguments. */
static pmix_value_t value_of(json_object *answer, struct upcall *call)
{
    if (!json_object_is_type(pin_get(answer, "value"), json_type_array))
        return (pmix_value_t){PMIX_STRING,
                              .data.string = (char *)pin_get_text(answer, "value", NULL)};
    size_t length = pin_get_length(answer, "value", NULL);
    free(call->bytes);
    call->bytes = xcalloc(length, 1);
    for (size_t i = 0; i < length; i++)
        call->bytes[i] = (char)json_object_get_int(pin_get_item(answer, "value", i));
    return (pmix_value_t){PMIX_BYTE_OBJECT, .data.bo = {call->bytes, length}};
}

static void finish_lookup(struct upcall *call, const struct frame *frame)
{
    pmix_pdata_t found = {.proc = server_own_proc(0), .value = value_of(frame->json, call)};
    snprintf(found.key, sizeof found.key, "%s", pin_get_text(call->request, "name", NULL));
    call->done.lookup(frame->json ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, frame->json ? &found : NULL,
                      frame->json != NULL, call->done_data);
    upcall_free(call);
}

static void finish_spawn(struct upcall *call, const struct frame *frame)
{
    size_t world = (size_t)pin_get_int(frame->json, "world", MAX_WORLDS - 1, NULL);
    if (frame->json)
        server_register_other_world(world);
    call->done.spawn(frame->json ? PMIX_SUCCESS : PMIX_ERR_JOB_FAILED_TO_LAUNCH,
                     server_proc(world, 0).nspace, call->done_data);
    upcall_free(call);
}

/* Jenkins's one-at-a-time hash, from which Open MPI numbers a namespace. */
static uint32_t hash_of(const char *text)
{
    uint32_t hash = 0;
    for (; *text; text++) {
        hash = (hash + (unsigned char)*text) * 1025;
        hash ^= hash >> 6;
    }
    hash *= 9;
    return (hash ^ hash >> 11) * 32769;
}

static bool is_own_number(unsigned long number)
{
    uint32_t job_hash = hash_of(server.config.part->jobspec->secret);
    bool found = number >> 16 == ((job_hash ^ job_hash >> 16) & 0xffff); /* Open MPI 5 */
    for (size_t world = 0; !found && world < MAX_WORLDS; world++)        /* Open MPI 4 */
        found = number == (hash_of(server_proc(world, 0).nspace) & ~0x8000U);
    return found;
}

/* Open MPI connects to a port by waiting ten minutes for "JOB.RANK:NUMBER:accept". A spawned rank's
 * parent is always of this job, however its release numbers jobs. */
static bool connects_to_another_job(const char *name)
{
    const struct segment *segment = server.config.part->of_rank[0]->segment;
    const char *parent = env_get(&segment->settings, "OMPI_PARENT_PORT");
    return fnmatch("+([0-9]).+([0-9]):+([0-9]):accept", name, FNM_EXTMATCH) == 0 &&
           !(parent && strncmp(name, parent, strlen(parent)) == 0) &&
           !is_own_number(strtoul(name, NULL, 10));
}

/* Open MPI 5 would hang. */
static void refuse_shared_memory(struct upcall *call)
{
    uplink_fail(server.config.up, FAILURE_ON_PURPOSE, EXIT_LAUNCHER,
                "Open MPI cannot reach spawned ranks through shared memory alone; use --fabric "
                "shm:tcp in place of shm");
    upcall_free(call);
}

static json_object *list_to_json(const char *first, char *const rest[])
{
    json_object *list = json_object_new_array();
    if (first)
        pin_json_append(&list, pin_json_text(first));
    for (; rest && *rest; rest++)
        pin_json_append(&list, pin_json_text(*rest));
    return list;
}

static void add_hints(json_object **hints, const pmix_info_t info[], size_t ninfo)
{
    static const char *const names[][2] = {{PMIX_WDIR, "wdir"},
                                           {PMIX_ADD_HOST, "host"},
                                           {PMIX_HOST, "host"},
                                           {PMIX_ADD_HOSTFILE, "hostfile"},
                                           {PMIX_HOSTFILE, "hostfile"}};
    for (size_t i = 0; i < PIN_COUNT(names); i++) {
        const pmix_value_t *value = info_find(info, ninfo, names[i][0]);
        if (value && value->type == PMIX_STRING)
            pin_json_put(hints, names[i][1], pin_json_text(value->data.string));
    }
}

static json_object *program_to_json(const pmix_app_t *app, const pmix_info_t info[], size_t ninfo)
{
    json_object *hints = PIN_OBJECT({"wdir", pin_json_text(app->cwd)});
    add_hints(&hints, info, ninfo);
    add_hints(&hints, app->info, app->ninfo);
    return PIN_OBJECT(
        {"argv", list_to_json(app->cmd, app->argv && *app->argv ? app->argv + 1 : NULL)},
        {"n", pin_json_int(app->maxprocs)}, {"env", list_to_json(NULL, app->env)},
        {"hints", hints});
}

/* NOLINTBEGIN(misc-unused-parameters): the library dictates these signatures */

/* MPI publishes and looks up one value at a time. It comes before the directives. */
static pmix_status_t on_publish(const pmix_proc_t *proc, const pmix_info_t info[], size_t ninfo,
                                pmix_op_cbfunc_t done, void *data)
{
    if (ninfo == 0 || (info->value.type != PMIX_STRING && info->value.type != PMIX_BYTE_OBJECT))
        return PMIX_ERR_NOT_SUPPORTED;
    const pmix_value_t *persistence = info_find(info, ninfo, PMIX_PERSISTENCE);
    bool once = persistence && persistence->data.persist == PMIX_PERSIST_FIRST_READ;
    return ask((struct upcall){.finish = finish_change, .done.op = done, .done_data = data},
               PIN_OBJECT({"verb", pin_json_text("publish")}, {"name", pin_json_text(info->key)},
                          {"value", value_to_json(&info->value)}, {"once", pin_json_bool(once)}));
}

static pmix_status_t on_lookup(const pmix_proc_t *proc, char **keys, const pmix_info_t info[],
                               size_t ninfo, pmix_lookup_cbfunc_t done, void *data)
{
    if (!keys || !keys[0] || keys[1])
        return PMIX_ERR_NOT_SUPPORTED;
    bool wait = info_find(info, ninfo, PMIX_WAIT);
    if (wait && connects_to_another_job(*keys)) {
        upcall_post_event(proc, MPI_EVENT_UNSUPPORTED, 0,
                          "Open MPI's MPI_Comm_connect to a port of another job");
        return PMIX_SUCCESS;
    }
    return ask((struct upcall){.finish = finish_lookup, .done.lookup = done, .done_data = data},
               PIN_OBJECT({"verb", pin_json_text("lookup")}, {"name", pin_json_text(*keys)},
                          {"wait", pin_json_bool(wait)}));
}

static pmix_status_t on_unpublish(const pmix_proc_t *proc, char **keys, const pmix_info_t info[],
                                  size_t ninfo, pmix_op_cbfunc_t done, void *data)
{
    if (!keys || !keys[0] || keys[1])
        return PMIX_ERR_NOT_SUPPORTED;
    return ask((struct upcall){.finish = finish_change, .done.op = done, .done_data = data},
               PIN_OBJECT({"verb", pin_json_text("unpublish")}, {"name", pin_json_text(*keys)}));
}

static pmix_status_t on_spawn(const pmix_proc_t *proc, const pmix_info_t info[], size_t ninfo,
                              const pmix_app_t apps[], size_t napps, pmix_spawn_cbfunc_t done,
                              void *data)
{
    if (server.config.part->jobspec->job.fabric == FABRIC_SHM) {
        upcall_post((struct upcall){.handle = refuse_shared_memory}, NULL, 0);
        return PMIX_SUCCESS;
    }
    json_object *programs = json_object_new_array();
    for (size_t i = 0; i < napps; i++)
        pin_json_append(&programs, program_to_json(&apps[i], info, ninfo));
    upcall_post_event(proc, MPI_EVENT_CONNECTED, 0, NULL);
    return ask((struct upcall){.finish = finish_spawn, .done.spawn = done, .done_data = data},
               PIN_OBJECT({"verb", pin_json_text("spawn")}, {"rank", pin_json_int(proc->rank)},
                          {"awaited", pin_json_bool(!info_find(info, ninfo, PMIX_NON_PMI))},
                          {"programs", programs}));
}

/* NOLINTEND(misc-unused-parameters) */

void requests_add_callbacks(pmix_server_module_t *module)
{
    module->publish = on_publish;
    module->lookup = on_lookup;
    module->unpublish = on_unpublish;
    module->spawn = on_spawn;
}
