/* The requests that take cores out of use and put them back: drain and resume. */
#include "daemon/node/rebalance.h"
#include "daemon/node/waiters.h"
#include "daemon/requests/handlers.h"
#include "daemon/util/log.h"

static json_object *jobs_on(const struct ledger *ledger, hwloc_const_bitmap_t cpus)
{
    json_object *jobs = json_object_new_array();
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (!claim->parent && !claim->request.yields &&
            hwloc_bitmap_intersects(claim->placement.cpus, cpus))
            pin_json_append(&jobs, pin_json_text(claim->job));
    }
    return jobs;
}

/* A NULL reason resumes. */
static json_object *change_drains(struct call *call, const char *reason)
{
    struct node *node = call->node;
    json_object *reply = NULL;
    hwloc_bitmap_t cpus = pin_get_set(call->message, "cpus", &call->err);
    if (!call->err.code && (reason ? drains_add(&node->drains, cpus, reason, &call->err)
                                   : drains_remove(&node->drains, cpus, &call->err)) == 0) {
        LOG("uid %u %s CPUs %s", call->exchange->peer.uid, reason ? "drained" : "resumed",
            pin_set_text(cpus).text);
        rebalance_soon(node);
        waiters_refit(node);
        reply = PIN_OBJECT({"jobs", jobs_on(&node->ledger, cpus)},
                           {"system", pin_json_bool(node->config.system)});
    }
    hwloc_bitmap_free(cpus);
    return reply;
}

json_object *handle_drain(struct call *call)
{
    return change_drains(call, pin_get_text(call->message, "reason", &call->err));
}

json_object *handle_resume(struct call *call)
{
    return change_drains(call, NULL);
}
