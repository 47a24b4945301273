#include "launcher/head/roster.h"

#include <stdlib.h>

#include "launcher/head/pick.h"

void roster_init(struct roster *roster, struct job *job, struct tree *tree,
                 const struct local *local)
{
    size_t count = job->hosts.count;
    *roster = (struct roster){.job = job,
                              .tree = tree,
                              .members = xcalloc(count, sizeof *roster->members),
                              .facts = xcalloc(count, sizeof *roster->facts),
                              .orders = xcalloc(count, sizeof *roster->orders)};
    for (size_t host = 0; host < count; host++)
        roster->facts[host].same_as = local->pid && local_is_named(job, host) ? local->host : host;
    if (local->pid) {
        tree_adopt(tree, (struct tree_host){local->host, job->hosts.items[local->host]},
                   local->socket);
        roster->members[local->host].started = true;
    }
}

void roster_clear(struct roster *roster)
{
    for (size_t host = 0; host < roster->job->hosts.count; host++) {
        free(roster->members[host].lost);
        json_object_put(roster->members[host].answer);
        free(roster->orders[host]);
    }
    free(roster->members);
    free(roster->facts);
    free(roster->orders);
}

/* These serve the hosts of the plan, or all if it is NULL. */

static size_t nth_host(const struct roster *roster, const struct plan *plan, size_t n)
{
    return roster->facts[plan ? plan->shares[n].host : n].same_as;
}

static void start_agents(struct roster *roster, const struct plan *plan)
{
    const struct strings *names = &roster->job->hosts;
    size_t count = plan ? plan->nshares : names->count, nnew = 0;
    struct tree_host *new = xcalloc(count, sizeof *new);
    for (size_t i = 0; i < count; i++) {
        size_t host = nth_host(roster, plan, i);
        if (!roster->members[host].started)
            new[nnew++] = (struct tree_host){(uint32_t)host, names->items[host]};
        roster->members[host].started = true;
    }
    tree_start(roster->tree, new, nnew);
    free(new);
}

static void ask(struct roster *roster, const struct plan *plan, enum frame_type question)
{
    for (size_t i = 0; i < (plan ? plan->nshares : roster->job->hosts.count); i++) {
        size_t host = nth_host(roster, plan, i);
        if (roster->members[host].state != MEMBER_UNASKED)
            continue;
        roster->members[host].state = MEMBER_ASKED;
        roster->nunheard++;
        tree_send(roster->tree, &(struct frame){.type = question, .host = (uint32_t)host});
    }
}

void roster_ask_all(struct roster *roster, enum frame_type question)
{
    start_agents(roster, NULL);
    ask(roster, NULL, question);
}

static void learn(struct roster *roster, size_t host, json_object *survey)
{
    for (size_t level = 0; level < PIN_LEVELS; level++)
        roster->facts[host].shape.count[level] =
            (size_t)json_object_get_int(pin_get_item(survey, "shape", level));
    if (pin_get(survey, "daemon"))
        roster->orders[host] = xformat("%s %s", pin_get_text(survey, "boot", NULL),
                                       pin_get_text(survey, "daemon", NULL));
}

void roster_receive(struct roster *roster, const struct frame *frame)
{
    struct member *member = &roster->members[frame->host];
    if (frame->type == FRAME_LOST && !member->lost)
        member->lost = xstrdup(pin_get_text(frame->json, "text", NULL));
    if (member->state != MEMBER_ASKED)
        return;
    member->state = MEMBER_HEARD;
    roster->nunheard--;
    if (frame->type != FRAME_LOST)
        member->answer = json_object_get(frame->json);
    if (frame->type == FRAME_SURVEYED)
        learn(roster, frame->host, frame->json);
}

/* Two names with one daemon are one host. */
static void merge_names(struct roster *roster)
{
    json_object *first_of_order = must(json_object_new_object());
    for (size_t host = 0; host < roster->job->hosts.count; host++) {
        const char *order = roster->orders[host];
        if (order && !pin_get(first_of_order, order))
            pin_json_put(&first_of_order, order, pin_json_int(host));
        size_t *same_as = &roster->facts[host].same_as;
        *same_as = order ? (size_t)json_object_get_int(pin_get(must(first_of_order), order))
                         : roster->facts[*same_as].same_as;
    }
    json_object_put(first_of_order);
}

static int pick(struct roster *roster, struct pin_error *err)
{
    size_t count = roster->job->hosts.count, *free_cores = xcalloc(count, sizeof *free_cores);
    for (size_t host = 0; host < count; host++)
        free_cores[host] =
            (size_t)pin_get_int(roster->members[host].answer, "free_cores", PIN_MAX_CPUS, NULL);
    int result = pick_hosts(roster->job, roster->facts, free_cores, err);
    free(free_cores);
    roster->picked = true;
    return result;
}

static int check_hosts(const struct roster *roster, const struct plan *plan, struct pin_error *err)
{
    for (size_t i = 0; i < plan->nshares; i++) {
        const struct member *member = &roster->members[plan->shares[i].host];
        const char *name = roster->job->hosts.items[plan->shares[i].host];
        if (member->lost)
            return pin_fail(err, PIN_UNREACHABLE, "%s: %s", name, member->lost);
    }
    return 0;
}

int roster_plan(struct roster *roster, struct plan *plan, struct pin_error *err)
{
    if (roster->job->pick_hosts || deal_needs_all_shapes(roster->job))
        roster_ask_all(roster, FRAME_SURVEY);
    if (roster->nunheard > 0)
        return 0;
    merge_names(roster);
    if (roster->job->pick_hosts && !roster->picked && pick(roster, err) < 0)
        return -1;
    plan_clear(plan);
    if (plan_make(plan, roster->job, roster->facts, err) < 0 || check_hosts(roster, plan, err) < 0)
        return -1;
    start_agents(roster, plan);
    /* A lone host can be no other's twin, and needs no place in an order. */
    if (plan->nshares > 1 || deal_needs_shapes(roster->job))
        ask(roster, plan, FRAME_SURVEY);
    return roster->nunheard == 0;
}

json_object *roster_census(const struct roster *roster)
{
    json_object *hosts = json_object_new_array();
    for (size_t host = 0; host < roster->job->hosts.count; host++) {
        const struct member *member = &roster->members[host];
        if (member->answer)
            pin_json_append(&hosts, json_object_get(member->answer));
        else if (member->lost)
            pin_json_append(&hosts,
                            PIN_OBJECT({"host", pin_json_text(roster->job->hosts.items[host])},
                                       {"error", pin_json_text(member->lost)}));
    }
    return must(PIN_OBJECT({"version", pin_json_int(1)}, {"hosts", hosts}));
}
