/* The requests of a launch: claim, preview, started, news, end and survey. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "daemon/host/memory_report.h"
#include "daemon/ledger/cap.h"
#include "daemon/ledger/store.h"
#include "daemon/ledger/width.h"
#include "daemon/node/blockers.h"
#include "daemon/node/move.h"
#include "daemon/node/rebalance.h"
#include "daemon/node/scheduler.h"
#include "daemon/node/sharing.h"
#include "daemon/node/waiters.h"
#include "daemon/requests/gpu_report.h"
#include "daemon/requests/handlers.h"

/* All waiters together ask again at most once in this time. */
enum { MS_BETWEEN_WAITERS = 50 };

static struct claim *read_claim(struct call *call)
{
    struct claim *claim = claim_from_request(call->message, &call->err);
    if (!claim)
        return NULL;
    claim->uid = call->exchange->peer.uid;
    struct pin_proc info = {0};
    pin_proc_read(call->exchange->peer.pid, &info);
    claim->owner = (struct process_id){call->exchange->peer.pid, info.started};
    if (node_prepare(call->node, claim, call->message, &call->err) == 0 &&
        gpu_report_read(claim, call->node, call->message, &call->err) == 0)
        return claim;
    claim_free(claim);
    return NULL;
}

static struct claim *find_own(const struct call *call)
{
    struct claim *claim =
        ledger_find(&call->node->ledger, pin_get_text(call->message, "key", NULL));
    return claim && !claim->reservation && claim->uid == call->exchange->peer.uid ? claim : NULL;
}

static bool may_have_news(const struct call *call, const struct claim *claim)
{
    return call->node->config.system || claim->request.yields || claim->request.listens;
}

static json_object *claim_reply(struct call *call, const struct claim *claim)
{
    bool placed = claim->placement.nranks > 0;
    char blockers[BLOCKERS_SIZE] = "", gpus[40] = "", reason[sizeof call->err.text];
    if (!placed || claim->shared)
        blockers_describe(call->node, claim, blockers);
    size_t ncores = claim->demand.ncores, ngpus = pin_request_ngpus(&claim->request);
    if (ngpus > 0)
        snprintf(gpus, sizeof gpus, " and %zu GPU%s", ngpus, PIN_PLURAL(ngpus));
    snprintf(reason, sizeof reason, "needs %zu free core%s%s; in the way: %s", ncores,
             PIN_PLURAL(ncores), gpus, blockers);
    if (!placed)
        memory_explain_wait(&call->node->ledger, claim, reason, sizeof reason);
    if (!placed && claim->when_full == PIN_WHEN_FULL_FAIL) {
        pin_fail(&call->err, PIN_FULL, "%s", reason);
        return NULL;
    }
    call->err.code = PIN_OK; /* from here only memory can fail */
    json_object *reply =
        PIN_OBJECT({"reason", pin_json_text(placed ? blockers : reason)},
                   {"shared", pin_json_bool(claim->shared && *blockers)},
                   {"may_have_news", pin_json_bool(may_have_news(call, claim))},
                   {"gives_way", pin_json_bool(scheduler_should_yield(call->node, claim))},
                   {"nested", pin_json_bool(claim->parent != NULL)},
                   {"pretend", pin_json_bool(call->node->topo->pretend)});
    gpu_report_answer(&reply, claim);
    if (placed) {
        pin_json_put(&reply, "placement", pin_placement_to_json(&claim->placement));
        usage_describe_claim(&reply, call->node, claim);
        if (claim->memory_cgroup)
            pin_json_put(&reply, "memory_cgroup", pin_json_text(claim->memory_cgroup));
        pin_json_put(&reply, "spare_cores", pin_json_int(scheduler_count_spare(call->node, claim)));
    } else {
        pin_json_put(&reply, "turn", turn_advice(&claim->turn));
        bool is_alone = !ledger_next_of_owner(&call->node->ledger, claim->owner.pid, NULL);
        pin_json_put(&reply, "holds_nothing", pin_json_bool(is_alone));
        pin_json_put(&reply, "again_ms",
                     pin_json_int(call->node->ledger.nwaiting * MS_BETWEEN_WAITERS));
    }
    return reply;
}

/* Frees the claim. */
static json_object *preview(struct call *call, struct claim *claim)
{
    json_object *reply = NULL;
    if (scheduler_preview(call->node, claim, &call->err) == 0 || call->err.code == PIN_FULL)
        reply = claim_reply(call, claim);
    claim_free(claim);
    return reply;
}

json_object *handle_preview(struct call *call)
{
    struct claim *claim = read_claim(call);
    return claim ? preview(call, claim) : NULL;
}

static void keep_connection(const struct call *call, struct claim *claim)
{
    pin_close(&claim->notify_fd);
    claim->notify_fd = fcntl(call->exchange->connection, F_DUPFD_CLOEXEC, 0);
}

static int attach_descriptors(struct call *call, struct claim *claim)
{
    struct exchange *exchange = call->exchange;
    if (!claim->granted || may_have_news(call, claim))
        keep_connection(call, claim);
    if (!claim->granted)
        return claim->notify_fd < 0 ? pin_fail_errno(&call->err, "pind cannot queue the job") : 0;
    claim->has_untold_move = false;
    exchange->fds[PIN_FD_LOCKS] = fcntl(claim->locks, F_DUPFD_CLOEXEC, 0);
    return 0;
}

static json_object *answer_claim(struct call *call, struct claim *claim, bool is_new, bool retry)
{
    /* Opened first, so that a reply which is never delivered ends the claim by itself. */
    int lifeline = store_extend_lifeline(event_get_fd(claim->lifeline), &call->err);
    call->exchange->fds[PIN_FD_LIFELINE] = lifeline;
    json_object *reply = NULL;
    if (lifeline >= 0 && (!retry || waiters_try(call->node, claim, &call->err) == 0) &&
        attach_descriptors(call, claim) == 0)
        reply = claim_reply(call, claim);
    bool asks_again = !is_new && call->err.code == PIN_SYSTEM; /* and keeps its place */
    if (!reply && !claim->granted && !asks_again)
        node_remove(call->node, claim);
    return reply;
}

static int check_key(struct call *call)
{
    /* The key names files, which a second claim would remove at its end. */
    if (ledger_find(&call->node->ledger, pin_get_text(call->message, "key", NULL)))
        return pin_fail(&call->err, PIN_INVALID, "that key is taken; choose one at random");
    return 0;
}

/* Its client may have asked again since, and be running on that answer. */
static bool is_abandoned(const struct call *call)
{
    struct pollfd connection = {.fd = call->exchange->connection};
    return poll(&connection, 1, 0) > 0 && (connection.revents & POLLHUP);
}

json_object *handle_claim(struct call *call)
{
    struct claim *claim = find_own(call);
    if (claim && is_abandoned(call))
        return json_object_new_object();
    if (claim) {
        if (gpu_report_read(claim, call->node, call->message, &call->err) < 0)
            return NULL;
        bool retry = waiters_update(call->node, claim, call->message);
        if (!claim->granted || claim->locks >= 0 || scheduler_regain_locks(call->node, claim))
            return answer_claim(call, claim, false, retry);
        node_remove(call->node, claim);
    }
    if (check_key(call) < 0 || !(claim = read_claim(call)))
        return NULL;
    if (!claim_holds_cores(claim) && pin_request_ngpus(&claim->request) == 0 &&
        !claim->request.memory && !claim->turn.detached && !cap_applies(&call->node->ledger, claim))
        return preview(call, claim);
    return node_admit(call->node, claim, &call->err) == 0 ? answer_claim(call, claim, true, true)
                                                          : NULL;
}

json_object *handle_started(struct call *call)
{
    struct claim *claim = find_own(call);
    if (!claim || !claim->granted)
        return json_object_new_object(); /* a short job can be over already */
    holdings_single_out(&call->node->ledger.holdings, claim);
    for (size_t i = 0; i < claim->nranks; i++)
        claim->ranks[i].pid = json_object_get_int(pin_get_item(call->message, "pids", i));
    if (claim->turn.detached || claim->turn.promoted) /* it holds its user's next job no longer */
        waiters_serve_soon(call->node);
    return store_save(call->node->store, claim, &call->err) == 0 ? json_object_new_object() : NULL;
}

json_object *handle_news(struct call *call)
{
    struct claim *claim = find_own(call);
    if (!claim || !claim->granted) {
        pin_fail(&call->err, PIN_INVALID, "there is no such claim");
        return NULL;
    }
    keep_connection(call, claim);
    if (claim->notify_fd < 0) { /* a closed connection would have it ask again without end */
        pin_fail_errno(&call->err, "pind cannot keep the connection");
        return NULL;
    }
    claim->has_untold_move = false;
    holdings_single_out(&call->node->ledger.holdings, claim);
    bool is_contended = pin_get_bool(call->message, "contended", NULL);
    claim->is_contended |= is_contended;
    if (width_read_use(claim, call->message) || is_contended) {
        rebalance_soon(call->node);
        waiters_serve_soon(call->node);
    }
    json_object *reply = claim_reply(call, claim);
    if (claim->shared)
        sharing_put_kind(&reply, &call->node->ledger, claim);
    if (claim->locks < 0 && claim->request.movable)
        pin_json_put(&reply, "locks", move_locks_to_json(call->node, claim));
    return reply;
}

/* For a job whose leftover processes keep the lifeline open. */
json_object *handle_end(struct call *call)
{
    struct claim *claim = find_own(call);
    json_object *reply = PIN_OBJECT(
        {"has_nested", pin_json_bool(claim && ledger_has_nested(&call->node->ledger, claim))});
    if (claim && reply)
        node_remove(call->node, claim);
    return reply;
}

static json_object *survey(struct call *call, struct claim *claim)
{
    struct pin_shape shape;
    size_t nfree = 0;
    bool counts = !pin_get_bool(call->message, "shape_only", NULL);
    struct pin_request request = claim_fitted_request(claim);
    if (pin_shape(call->node->topo, &request, &shape, &call->err) < 0 ||
        (counts && scheduler_count_free(call->node, claim, &nfree, &call->err) < 0))
        return NULL;
    json_object *levels = json_object_new_array();
    for (size_t level = 0; level < PIN_LEVELS; level++)
        pin_json_append(&levels, pin_json_int(shape.count[level]));
    json_object *reply = PIN_OBJECT({"daemon", pin_json_text(call->node->id)}, {"shape", levels});
    if (counts) {
        pin_json_put(&reply, "free_cores", pin_json_int(nfree));
        pin_json_put(&reply, "memory", memory_survey(&call->node->ledger, claim));
    }
    return reply;
}

json_object *handle_survey(struct call *call)
{
    struct claim *claim = read_claim(call);
    json_object *reply = claim ? survey(call, claim) : NULL;
    claim_free(claim);
    return reply;
}
