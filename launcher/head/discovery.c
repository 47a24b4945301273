#include "launcher/head/discovery.h"

#include <stdlib.h>

void discovery_init(struct discovery *discovery, struct job *job, struct tree *tree,
                    const struct local *local)
{
    size_t count = job->hosts.count;
    *discovery = (struct discovery){.job = job,
                                    .tree = tree,
                                    .hosts = xcalloc(count, sizeof *discovery->hosts),
                                    .facts = xcalloc(count, sizeof *discovery->facts),
                                    .orders = xcalloc(count, sizeof *discovery->orders)};
    for (size_t host = 0; host < count; host++)
        discovery->facts[host].same_as =
            local->pid && local_is_named(job, host) ? local->host : host;
    if (local->pid) {
        tree_adopt(tree, (struct tree_host){local->host, job->hosts.items[local->host]},
                   local->socket);
        discovery->hosts[local->host].started = true;
    }
}

void discovery_clear(struct discovery *discovery)
{
    for (size_t host = 0; host < discovery->job->hosts.count; host++) {
        free(discovery->hosts[host].lost);
        json_object_put(discovery->hosts[host].answer);
        free(discovery->orders[host]);
    }
    free(discovery->hosts);
    free(discovery->facts);
    free(discovery->orders);
    free(discovery->offered.entries);
}

/* These serve the hosts of the plan, or all if it is NULL. */

static size_t nth_host(const struct discovery *discovery, const struct plan *plan, size_t n)
{
    return discovery->facts[plan ? plan->parts[n].host : n].same_as;
}

void discovery_start_agents(struct discovery *discovery, const struct plan *plan)
{
    const struct strings *names = &discovery->job->hosts;
    size_t count = plan ? plan->nparts : names->count, nnew = 0;
    struct tree_host *new = xcalloc(count, sizeof *new);
    for (size_t i = 0; i < count; i++) {
        size_t host = nth_host(discovery, plan, i);
        if (!discovery->hosts[host].started)
            new[nnew++] = (struct tree_host){(uint32_t)host, names->items[host]};
        discovery->hosts[host].started = true;
    }
    tree_start(discovery->tree, new, nnew);
    free(new);
}

static void ask(struct discovery *discovery, const struct plan *plan, enum frame_type question)
{
    for (size_t i = 0; i < (plan ? plan->nparts : discovery->job->hosts.count); i++) {
        size_t host = nth_host(discovery, plan, i);
        if (discovery->hosts[host].state != HOST_UNASKED)
            continue;
        discovery->hosts[host].state = HOST_ASKED;
        discovery->nunanswered++;
        tree_send(discovery->tree, &(struct frame){.type = question, .host = (uint32_t)host});
    }
}

void discovery_ask_all(struct discovery *discovery, enum frame_type question)
{
    discovery_start_agents(discovery, NULL);
    ask(discovery, NULL, question);
}

void discovery_survey(struct discovery *discovery, const size_t hosts[], size_t count)
{
    struct plan some = {.parts = xcalloc(count, sizeof *some.parts), .nparts = count};
    for (size_t i = 0; i < count; i++)
        some.parts[i].host = hosts[i];
    discovery_start_agents(discovery, &some);
    ask(discovery, &some, FRAME_SURVEY);
    free(some.parts);
}

static void learn(struct discovery *discovery, size_t host, json_object *survey)
{
    for (size_t level = 0; level < PIN_LEVELS; level++)
        discovery->facts[host].shape.count[level] =
            (size_t)json_object_get_int(pin_get_item(survey, "shape", level));
    discovery->facts[host].quota = (size_t)pin_get_int(survey, "quota", PIN_MAX_CPUS, NULL);
    discovery->facts[host].memory = pick_hosts_read_memory(survey);
    if (pin_get(survey, "daemon"))
        discovery->orders[host] = xformat("%s %s", pin_get_text(survey, "boot", NULL),
                                          pin_get_text(survey, "daemon", NULL));
}

void discovery_receive(struct discovery *discovery, const struct frame *frame)
{
    struct known_host *known = &discovery->hosts[frame->host];
    if (frame->type == FRAME_LOST && !known->lost)
        known->lost = xstrdup(pin_get_text(frame->json, "text", NULL));
    if (known->state != HOST_ASKED)
        return;
    known->state = HOST_ANSWERED;
    discovery->nunanswered--;
    if (frame->type != FRAME_LOST)
        known->answer = json_object_get(frame->json);
    if (frame->type == FRAME_SURVEYED)
        learn(discovery, frame->host, frame->json);
}

/* Two names with one daemon are one host. */
static void merge_names(struct discovery *discovery)
{
    json_object *first_of_order = must(json_object_new_object());
    for (size_t host = 0; host < discovery->job->hosts.count; host++) {
        const char *order = discovery->orders[host];
        if (order && !pin_get(first_of_order, order))
            pin_json_put(&first_of_order, order, pin_json_int(host));
        size_t *same_as = &discovery->facts[host].same_as;
        *same_as = order ? (size_t)json_object_get_int(pin_get(must(first_of_order), order))
                         : discovery->facts[*same_as].same_as;
    }
    json_object_put(first_of_order);
}

static size_t *list_free_cores(const struct discovery *discovery)
{
    size_t count = discovery->job->hosts.count, *free_cores = xcalloc(count, sizeof *free_cores);
    for (size_t host = 0; host < count; host++)
        free_cores[host] =
            (size_t)pin_get_int(discovery->hosts[host].answer, "free_cores", PIN_MAX_CPUS, NULL);
    return free_cores;
}

struct pick_room discovery_count_room(const struct discovery *discovery)
{
    size_t *free_cores = list_free_cores(discovery);
    struct pick_room room = pick_hosts_count_room(discovery->job, discovery->facts, free_cores);
    free(free_cores);
    return room;
}

static int pick(struct discovery *discovery, struct pin_error *err)
{
    size_t *free_cores = list_free_cores(discovery);
    struct host_list *offered = &discovery->offered;
    *offered = discovery->job->entries;
    discovery->job->entries.entries = xcalloc(offered->count, sizeof *offered->entries);
    int result = pick_hosts(discovery->job, offered, discovery->facts, free_cores, err);
    free(free_cores);
    discovery->picked = true;
    return result;
}

static int check_hosts(const struct discovery *discovery, const struct plan *plan,
                       struct pin_error *err)
{
    for (size_t i = 0; i < plan->nparts; i++) {
        const struct known_host *known = &discovery->hosts[plan->parts[i].host];
        const char *name = discovery->job->hosts.items[plan->parts[i].host];
        if (known->lost)
            return pin_fail(err, PIN_UNREACHABLE, "%s: %s", name, known->lost);
    }
    return 0;
}

int discovery_plan(struct discovery *discovery, struct plan *plan, struct pin_error *err)
{
    if ((discovery->job->pick_hosts && !discovery->picks_among_asked) ||
        dist_needs_all_shapes(discovery->job))
        discovery_ask_all(discovery, FRAME_SURVEY);
    if (discovery->nunanswered > 0)
        return 0;
    merge_names(discovery);
    if (discovery->job->pick_hosts && !discovery->picked && pick(discovery, err) < 0)
        return -1;
    plan_clear(plan);
    if (plan_make(plan, discovery->job, discovery->facts, err) < 0 ||
        check_hosts(discovery, plan, err) < 0)
        return -1;
    discovery_start_agents(discovery, plan);
    /* A lone host can be no other's twin, and needs no place in an order. */
    if (plan->nparts > 1 || dist_needs_shapes(discovery->job))
        ask(discovery, plan, FRAME_SURVEY);
    return discovery->nunanswered == 0;
}
