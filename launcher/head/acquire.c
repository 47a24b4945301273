#include "launcher/head/acquire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/exit.h"

enum { REMINDER_MS = 60000, HOLD_MS = 60000 };

void acquire_send_part(struct tree *tree, const struct planned_part *part, size_t nhosts)
{
    json_object *ranks = json_object_new_array();
    for (size_t i = 0; i < part->nranks; i++)
        pin_json_append(&ranks, PIN_OBJECT({"rank", pin_json_int(part->ranks[i].rank)},
                                           {"segment", pin_json_int(part->ranks[i].segment)}));
    json_object *json = PIN_OBJECT({"request", pin_request_to_json(&part->request)},
                                   {"ranks", ranks}, {"alone", pin_json_bool(nhosts == 1)});
    tree_send(tree, &(struct frame){FRAME_PART, (uint32_t)part->host, .json = must(json)});
}

static void set_state(struct acquire *acquire, struct bid *bid, enum bid_state state)
{
    acquire->in_state[bid->state]--;
    acquire->in_state[bid->state = state]++;
}

static void ask_those(struct acquire *acquire, enum bid_state state)
{
    for (struct bid *bid = acquire->bids; bid < acquire->bids + acquire->plan->nparts; bid++) {
        if (bid->state != state)
            continue;
        set_state(acquire, bid, BID_ASKED);
        json_object *json =
            PIN_OBJECT({"when_full", pin_json_text(pin_when_full_names[acquire->when_full])});
        tree_send(acquire->tree,
                  &(struct frame){FRAME_CLAIM, bid->host, ++bid->attempt, .json = must(json)});
    }
}

static void release(struct acquire *acquire, struct bid *bid)
{
    if (bid->state != BID_IDLE)
        tree_send(acquire->tree, &(struct frame){.type = FRAME_RELEASE, .host = bid->host});
    set_state(acquire, bid, BID_IDLE);
}

static void on_hold_limit(void *context)
{
    struct acquire *acquire = context;
    for (size_t i = 0; i < acquire->plan->nparts; i++) {
        if (acquire->bids[i].state == BID_GRANTED)
            release(acquire, &acquire->bids[i]);
    }
}

static void on_wait_limit(void *context)
{
    struct acquire *acquire = context;
    ending_fail(acquire->ending, FAILURE_OF_HOST, EXIT_FULL,
                "no free cores within the --wait-timeout of %g s%s; try later%s",
                (double)acquire->job->wait_timeout / 1000, acquire->reason,
                acquire->when_full == PIN_WHEN_FULL_SHARE ? "" : ", or use --when-full share");
}

static void on_share_limit(void *context)
{
    struct acquire *acquire = context;
    acquire->when_full = PIN_WHEN_FULL_SHARE;
    ask_those(acquire, BID_ASKED);
}

static int by_order(const void *left, const void *right)
{
    return strcmp(((const struct bid *)left)->order, ((const struct bid *)right)->order);
}

void acquire_start(struct acquire *acquire, struct event_base *base, const struct job *job,
                   const struct plan *plan, char *const orders[], struct ending *ending)
{
    *acquire =
        (struct acquire){.job = job,
                         .plan = plan,
                         .ending = ending,
                         .tree = ending->world_trees->trees[plan->world_info.world],
                         .when_full = job->when_full,
                         .bids = xcalloc(plan->nparts, sizeof *acquire->bids),
                         .bid_of_host = xcalloc(job->hosts.count, sizeof *acquire->bid_of_host),
                         .placements = xcalloc(plan->nparts, sizeof *acquire->placements),
                         .in_state[BID_IDLE] = plan->nparts,
                         .hold_limit = timer_new(base, on_hold_limit, acquire),
                         .wait_limit = timer_new(base, on_wait_limit, acquire),
                         .share_limit = timer_new(base, on_share_limit, acquire)};
    for (size_t i = 0; i < plan->nparts; i++) {
        size_t host = plan->parts[i].host;
        acquire->bids[i] = (struct bid){
            .host = (uint32_t)host, .part = i, .order = orders[host] ? orders[host] : ""};
        acquire_send_part(acquire->tree, &plan->parts[i], plan->nparts);
    }
    qsort(acquire->bids, plan->nparts, sizeof *acquire->bids, by_order);
    for (size_t i = 0; i < plan->nparts; i++)
        acquire->bid_of_host[acquire->bids[i].host] = i;
    ask_those(acquire, BID_IDLE);
}

void acquire_clear(struct acquire *acquire)
{
    for (size_t i = 0; acquire->plan && i < acquire->plan->nparts; i++)
        pin_placement_clear(&acquire->placements[i]);
    event_drop(&acquire->wait_limit);
    event_drop(&acquire->share_limit);
    event_drop(&acquire->hold_limit);
    free(acquire->bids);
    free(acquire->bid_of_host);
    free(acquire->placements);
    strings_clear(&acquire->tuning);
    free(acquire->reason);
}

static void say_why_it_waits(struct acquire *acquire, const struct frame *frame)
{
    const struct job *job = acquire->job;
    bool first = !acquire->reason, several = job->hosts.count > 1;
    free(acquire->reason);
    acquire->reason = xformat("%s%s: the job %s", several ? " on " : "",
                              several ? job->hosts.items[frame->host] : "",
                              pin_get_text(frame->json, "text", NULL));
    if (first) {
        timer_start(acquire->wait_limit, job->wait_timeout);
        timer_start(acquire->share_limit, job->share_after);
    } else if (pin_now() - acquire->last_said < REMINDER_MS) {
        return;
    }
    acquire->last_said = pin_now();
    char advice[128] = "not to wait, use --when-full share or fail";
    if (acquire->when_full == PIN_WHEN_FULL_SHARE)
        snprintf(advice, sizeof advice, "GPUs and batch jobs' cores are never shared");
    else if (job->share_after != NO_LIMIT)
        snprintf(advice, sizeof advice,
                 "after %g s it will share cores, unless PIN_WHEN_FULL is wait, fail or share",
                 (double)job->share_after / 1000);
    output_say(acquire->ending->output, "%swaiting for cores%s; %s", first ? "" : "still ",
               acquire->reason, advice);
}

bool acquire_receive(struct acquire *acquire, const struct frame *frame)
{
    size_t position = acquire->bid_of_host[frame->host];
    struct bid *bid = &acquire->bids[position];
    if (bid->host != frame->host || bid->attempt != frame->arg || bid->state != BID_ASKED)
        return false;
    if (frame->type == FRAME_WAITING) {
        while (++position < acquire->plan->nparts)
            release(acquire, &acquire->bids[position]);
        if (!event_pending(acquire->hold_limit, EV_TIMEOUT, NULL))
            timer_start(acquire->hold_limit, HOLD_MS);
        say_why_it_waits(acquire, frame);
        return false;
    }
    struct pin_error err = {0};
    if (acquire->job->dry_run &&
        pin_placement_from_json(&acquire->placements[bid->part], frame->json, &err) < 0) {
        ending_fail(acquire->ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
        return false;
    }
    if (acquire->tuning.count == 0)
        acquire->tuning = strings_from_json(frame->json, "tuning");
    set_state(acquire, bid, BID_GRANTED);
    if (acquire->in_state[BID_ASKED] > 0)
        return false;
    event_del(acquire->hold_limit);
    if (acquire->in_state[BID_IDLE] > 0) {
        ask_those(acquire, BID_IDLE);
        return false;
    }
    event_del(acquire->wait_limit);
    event_del(acquire->share_limit);
    return true;
}
