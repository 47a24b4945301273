#include "launcher/agent/wireup/pmi/engine.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/wireup/pmi/mapping.h"

#define MAPPING_KEY "PMI_process_mapping"

/* What one host's ranks may store. Each entry counts OVERHEAD bytes more than its text. */
enum { MAX_STORED_BYTES = 64 << 20, OVERHEAD = 128 };

static void store(json_object *table, const char *key, const char *value)
{
    pin_json_put(&table, key, pin_json_text(value));
    must(table);
}

/* MPICH repeats a pattern that ends before the last rank, but Intel MPI puts the other ranks on the
 * first host. Which of them asks is known only once one does. */
static void store_mapping(struct pmi *pmi)
{
    const struct pmi_config *config = &pmi->config;
    char *mapping = mapping_spell_out(config->layout);
    if (!mapping && config->is_intel_mpi && !config->is_intel_mpi())
        mapping = mapping_of_pattern(config->layout);
    if (mapping)
        store(pmi->kvs, MAPPING_KEY, mapping);
    free(mapping);
    pmi->has_tried_mapping = true;
}

static void store_job_attributes(struct pmi *pmi)
{
    const struct world_info *world_info = &pmi->config.layout->world_info;
    /* MPICH asks for this on SIGUSR1, and its older releases abort without it. */
    store(pmi->kvs, "PMI_dead_processes", "");
    char *universe = xformat("%zu", world_info->universe);
    store(pmi->kvs, "universeSize", universe);
    free(universe);
    if (pmi->config.memory_kinds)
        store(pmi->kvs, "PMI_mpi_memory_alloc_kinds", pmi->config.memory_kinds);
    if (world_info->notes) {
        json_object_object_foreach(world_info->notes, key, value)
            store(pmi->kvs, key, json_object_get_string(value));
    }
}

struct pmi *pmi_create(const struct pmi_config *config)
{
    struct pmi *pmi = xcalloc(1, sizeof *pmi);
    *pmi = (struct pmi){.config = *config,
                        .kvs = must(json_object_new_object()),
                        .new_keys = must(json_object_new_object()),
                        .attributes = must(json_object_new_object()),
                        .clients = xcalloc(config->nranks, sizeof *pmi->clients)};
    for (size_t i = 0; i < config->nranks; i++)
        pmi->clients[i] = (struct pmi_client){.pmi = pmi, .local_rank = i, .protocol = &pmi_v1};
    store_job_attributes(pmi);
    return pmi;
}

/* Forgets what it was waiting for. */
static void reset_client(struct pmi_client *client)
{
    for (size_t i = 0; i < client->barriers.count; i++)
        client->pmi->stored_bytes -= pmi_cost(client->barriers.items[i]);
    client->pmi->stored_bytes -= client->spawn_bytes;
    strings_clear(&client->barriers);
    strings_clear(&client->thread_ids);
    pmi_spawn_clear(&client->spawn);
    free(client->awaited_attribute);
    *client = (struct pmi_client){
        .pmi = client->pmi, .local_rank = client->local_rank, .protocol = &pmi_v1};
}

void pmi_destroy(struct pmi *pmi)
{
    json_object_put(pmi->kvs);
    json_object_put(pmi->new_keys);
    json_object_put(pmi->attributes);
    for (size_t i = 0; i < pmi->config.nranks; i++)
        reset_client(&pmi->clients[i]);
    free(pmi->clients);
    free(pmi);
}

int pmi_receive(struct pmi *pmi, size_t local_rank, struct evbuffer *input)
{
    struct pmi_client *client = &pmi->clients[local_rank];
    int result = 1;
    while (result > 0)
        result = client->protocol->serve(client, input);
    return result;
}

const char *pmi_field(const struct pmi_request *request, const char *name)
{
    return env_get(&request->fields, name) ?: "";
}

const struct pmi_command *pmi_find_command(const struct pmi_request *request,
                                           const struct pmi_command table[])
{
    const char *name = pmi_field(request, "cmd");
    for (const struct pmi_command *command = table; command->name; command++) {
        if (strcmp(name, command->name) == 0)
            return command;
    }
    char what[128];
    snprintf(what, sizeof what, "the PMI request '%.60s'",
             request->fields.count ? request->fields.items[0] : "");
    pmi_notify(request->client, MPI_EVENT_UNSUPPORTED, 0, what);
    return NULL;
}

void pmi_send(const struct pmi_client *client, const char *reply)
{
    const struct pmi_config *config = &client->pmi->config;
    config->reply(config->context, client->local_rank, reply);
}

void pmi_notify(const struct pmi_client *client, enum mpi_event_kind kind, int code,
                const char *text)
{
    const struct mpi_listener *listener = &client->pmi->config.listener;
    listener->notice(listener->context, &(struct mpi_event){kind, client->local_rank, code, text});
}

void pmi_refuse_size(const struct pmi_client *client, const char *what, int most)
{
    char text[80];
    snprintf(text, sizeof text, "%s of more than %s", what, pin_size_text(most).text);
    pmi_notify(client, MPI_EVENT_UNSUPPORTED, 0, text);
}

ptrdiff_t pmi_cost(const char *text)
{
    return text ? OVERHEAD + (ptrdiff_t)strlen(text) : 0;
}

bool pmi_reserve(const struct pmi_client *client, ptrdiff_t bytes)
{
    bool fits = client->pmi->stored_bytes + bytes <= MAX_STORED_BYTES;
    if (fits)
        client->pmi->stored_bytes += bytes;
    else
        pmi_refuse_size(client, "PMI data on one host", MAX_STORED_BYTES);
    return fits;
}

int pmi_rank(const struct pmi_client *client)
{
    return client->pmi->config.ranks[client->local_rank];
}

size_t pmi_appnum(const struct pmi_client *client)
{
    return layout_run_of(client->pmi->config.layout, (size_t)pmi_rank(client))->segment;
}

void pmi_join(struct pmi_client *client)
{
    if (!client->joined)
        pmi_notify(client, MPI_EVENT_JOINED, 0, NULL);
    client->joined = true;
}

bool pmi_has_joined(const struct pmi *pmi, size_t local_rank)
{
    return pmi->clients[local_rank].joined;
}

/* A script's next program may then begin again. */
void pmi_finalize(struct pmi_client *client)
{
    client->joined = false;
    pmi_notify(client, MPI_EVENT_FINALIZED, 0, NULL);
}

void pmi_disconnect(struct pmi *pmi, size_t local_rank)
{
    struct pmi_client *client = &pmi->clients[local_rank];
    if (client->joined)
        pmi_notify(client, MPI_EVENT_VANISHED, 0, NULL);
    reset_client(client);
}

static bool store_if_room(const struct pmi_client *client, json_object *table, const char *key,
                          const char *value)
{
    const char *old = json_object_get_string(pin_get(table, key));
    ptrdiff_t growth = pmi_cost(value) + (old ? -pmi_cost(old) : (ptrdiff_t)strlen(key));
    if (!pmi_reserve(client, growth))
        return false;
    store(table, key, value);
    return true;
}

bool pmi_put(const struct pmi_client *client, const char *key, const char *value)
{
    if (!store_if_room(client, client->pmi->kvs, key, value))
        return false;
    store(client->pmi->new_keys, key, value);
    return true;
}

bool pmi_put_attribute(const struct pmi_client *client, const char *key, const char *value)
{
    return store_if_room(client, client->pmi->attributes, key, value);
}

const char *pmi_get(const struct pmi_client *client, const char *key)
{
    const struct pmi_config *config = &client->pmi->config;
    if (strcmp(key, "PMI_hwloc_xmlfile") == 0 && config->topology_file)
        return config->topology_file(config->context);
    if (strcmp(key, MAPPING_KEY) == 0 && !client->pmi->has_tried_mapping)
        store_mapping(client->pmi);
    return json_object_get_string(pin_get(client->pmi->kvs, key));
}

static bool is_whole_world(const char *group)
{
    return !*group || strncmp(group, "WORLD", strlen("WORLD")) == 0;
}

static size_t find_barrier(const struct pmi_client *client, const char *group)
{
    size_t at = 0;
    while (at < client->barriers.count && strcmp(client->barriers.items[at], group) != 0)
        at++;
    return at;
}

/* Returns how many of the group's ranks are on this host. */
static size_t count_members(const struct pmi *pmi, const char *group, size_t *nhosts)
{
    const struct layout *layout = pmi->config.layout;
    *nhosts = is_whole_world(group) ? layout->names.count : 1;
    if (!isdigit((unsigned char)*group))
        return pmi->config.nranks;
    size_t here = layout_run_of(layout, (size_t)pmi->config.ranks[0])->node_id, count = 0;
    hwloc_bitmap_t hosts = must(hwloc_bitmap_alloc());
    for (char *at = (char *)group; isdigit((unsigned char)*at); at += *at == ',') {
        const struct run *run = layout_run_of(layout, strtoul(at, &at, 10));
        count += run && run->node_id == here;
        hwloc_bitmap_set(hosts, (unsigned)(run ? run->node_id : here));
    }
    *nhosts = (size_t)hwloc_bitmap_weight(hosts);
    hwloc_bitmap_free(hosts);
    return count;
}

/* As KEY NUL VALUE NUL. Until every rank has waited for them, they go with each barrier. */
static void send_puts(struct pmi *pmi, const char *group, size_t nhosts)
{
    struct evbuffer *new_keys = must(evbuffer_new());
    json_object_object_foreach(pmi->new_keys, key, value)
        evbuffer_add_printf(new_keys, "%s%c%s%c", key, '\0', json_object_get_string(value), '\0');
    if (is_whole_world(group)) {
        json_object_put(pmi->new_keys);
        pmi->new_keys = must(json_object_new_object());
    }
    pmi->config.barrier(pmi->config.context, group, nhosts, buffer_bytes(new_keys),
                        evbuffer_get_length(new_keys));
    evbuffer_free(new_keys);
}

void pmi_enter_barrier(struct pmi_client *client, const char *group)
{
    struct pmi *pmi = client->pmi;
    if (find_barrier(client, group) < client->barriers.count ||
        !pmi_reserve(client, pmi_cost(group)))
        return;
    strings_add(&client->barriers, group);
    size_t nhosts, missing = count_members(pmi, group, &nhosts);
    for (client = pmi->clients; client < pmi->clients + pmi->config.nranks; client++)
        missing -= find_barrier(client, group) < client->barriers.count;
    if (missing == 0)
        send_puts(pmi, group, nhosts);
}

void pmi_leave_barrier(struct pmi *pmi, const char *group, const char *new_keys, size_t length)
{
    const char *key = NULL, *end = new_keys + length;
    for (const char *at = new_keys, *nul; (nul = memchr(at, '\0', (size_t)(end - at)));
         at = nul + 1) {
        if (key)
            store(pmi->kvs, key, at);
        key = key ? NULL : at;
    }
    for (size_t i = 0; i < pmi->config.nranks; i++) {
        struct pmi_client *client = &pmi->clients[i];
        struct strings *barriers = &client->barriers;
        size_t at = find_barrier(client, group);
        if (at == barriers->count)
            continue;
        pmi->stored_bytes -= pmi_cost(group);
        free(barriers->items[at]);
        barriers->items[at] = barriers->items[--barriers->count];
        barriers->items[barriers->count] = NULL;
        client->protocol->leave_barrier(client, group);
    }
}

static void ask(struct pmi_client *client, const char *reply_name, json_object *request)
{
    const struct pmi_config *config = &client->pmi->config;
    client->awaited = reply_name;
    config->ask(config->context, client->local_rank, must(request));
}

void pmi_ask_about_name(const struct pmi_request *request, const char *name_field)
{
    const struct pmi_command *command = request->command;
    ask(request->client, command->reply ?: command->name,
        PIN_OBJECT({"verb", pin_json_text(command->verb)},
                   {"name", pin_json_text(pmi_field(request, name_field))},
                   {"value", pin_json_text(pmi_field(request, "port"))}));
}

void pmi_ask_to_spawn(struct pmi_client *client, const char *reply_name, json_object *request)
{
    pmi_notify(client, MPI_EVENT_CONNECTED, 0, NULL);
    ask(client, reply_name, request);
}

void pmi_answer(struct pmi *pmi, size_t local_rank, json_object *answer)
{
    struct pmi_client *client = &pmi->clients[local_rank];
    if (client->awaited)
        client->protocol->answer(client, answer);
}
