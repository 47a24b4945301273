#include "daemon/verbs.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/limits.h"
#include "daemon/locks.h"
#include "daemon/log.h"
#include "daemon/obstacles.h"
#include "daemon/offer.h"
#include "daemon/reserve.h"
#include "daemon/status.h"
#include "daemon/store.h"

/* However many wait, they ask again no more often than this between them. */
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
    if (node_prepare(call->node, claim, call->message, &call->err) == 0)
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
    return call->node->site.system || claim->request.yields;
}

static json_object *report_on(struct call *call, const struct claim *claim)
{
    bool placed = claim->placement.nranks > 0;
    char who[OBSTACLES_SIZE] = "", gpus[40] = "", reason[sizeof call->err.text];
    if (!placed || claim->shared)
        obstacles_describe(call->node, claim, who);
    size_t ncores = claim->demand.ncores, ngpus = pin_request_ngpus(&claim->request);
    if (ngpus > 0)
        snprintf(gpus, sizeof gpus, " and %zu GPU%s", ngpus, PIN_PLURAL(ngpus));
    snprintf(reason, sizeof reason, "needs %zu free core%s%s; in the way: %s", ncores,
             PIN_PLURAL(ncores), gpus, who);
    if (!placed && claim->when_full == PIN_WHEN_FULL_FAIL) {
        pin_fail(&call->err, PIN_FULL, "%s", reason);
        return NULL;
    }
    call->err.code = PIN_OK; /* from here only memory can fail */
    json_object *reply =
        PIN_OBJECT({"reason", pin_json_text(placed ? who : reason)},
                   {"shared", pin_json_bool(claim->shared && *who)},
                   {"may_have_news", pin_json_bool(may_have_news(call, claim))},
                   {"gives_way", pin_json_bool(offer_wants_back(call->node, claim))},
                   {"nested", pin_json_bool(claim->parent != NULL)},
                   {"pretend", pin_json_bool(call->node->topo->pretend)});
    if (placed) {
        pin_json_put(&reply, "placement", pin_placement_to_json(&claim->placement));
        pin_json_put(&reply, "spare_cores", pin_json_int(offer_count_spare(call->node, claim)));
    } else {
        pin_json_put(&reply, "again_ms",
                     pin_json_int(call->node->ledger.nwaiting * MS_BETWEEN_WAITERS));
    }
    return reply;
}

/* Frees the claim. */
static json_object *preview(struct call *call, struct claim *claim)
{
    json_object *reply = NULL;
    if (offer_preview(call->node, claim, &call->err) == 0 || call->err.code == PIN_FULL)
        reply = report_on(call, claim);
    claim_free(claim);
    return reply;
}

static json_object *handle_preview(struct call *call)
{
    struct claim *claim = read_claim(call);
    return claim ? preview(call, claim) : NULL;
}

static void keep_connection(const struct call *call, struct claim *claim)
{
    pin_close(&claim->doorbell);
    claim->doorbell = fcntl(call->exchange->connection, F_DUPFD_CLOEXEC, 0);
}

static int hand_over(struct call *call, struct claim *claim)
{
    struct exchange *exchange = call->exchange;
    if (!claim->granted || may_have_news(call, claim))
        keep_connection(call, claim);
    if (!claim->granted)
        return claim->doorbell < 0 ? pin_fail_errno(&call->err, "pind cannot queue the job") : 0;
    if (claim->locks < 0) /* granted by an earlier daemon, which did not live to say so */
        claim->locks = locks_take(call->node->lock_file, claim->placement.cpus);
    exchange->fds[PIN_FD_LOCKS] = fcntl(claim->locks, F_DUPFD_CLOEXEC, 0);
    return 0;
}

static json_object *pursue(struct call *call, struct claim *claim, bool needs_a_look)
{
    /* Opened first, so that a reply which is never delivered ends the claim by itself. */
    int lifeline = store_extend_lifeline(event_get_fd(claim->lifeline), &call->err);
    call->exchange->fds[PIN_FD_LIFELINE] = lifeline;
    json_object *reply = NULL;
    if (lifeline >= 0 && (!needs_a_look || node_try(call->node, claim, &call->err) == 0) &&
        hand_over(call, claim) == 0)
        reply = report_on(call, claim);
    if (!reply && !claim->granted)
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

static json_object *handle_claim(struct call *call)
{
    struct claim *claim = find_own(call);
    if (claim) {
        enum pin_when_full before = claim->when_full;
        claim->when_full = (enum pin_when_full)pin_get_choice(call->message, "when_full",
                                                              pin_when_full_names, NULL);
        bool has_changed = !claim->granted && claim->when_full != before;
        if (has_changed)
            ledger_forget_stuck(&call->node->ledger);
        return pursue(call, claim, has_changed);
    }
    if (check_key(call) < 0 || !(claim = read_claim(call)))
        return NULL;
    if (claim->request.floating && pin_request_ngpus(&claim->request) == 0)
        return preview(call, claim);
    return node_admit(call->node, claim, &call->err) == 0 ? pursue(call, claim, true) : NULL;
}

static json_object *handle_started(struct call *call)
{
    struct claim *claim = find_own(call);
    if (!claim || !claim->granted)
        return json_object_new_object(); /* a short job can be over already */
    for (size_t i = 0; i < claim->nranks; i++)
        claim->ranks[i].pid = json_object_get_int(pin_get_item(call->message, "pids", i));
    return store_save(call->node->store, claim, &call->err) == 0 ? json_object_new_object() : NULL;
}

static json_object *handle_news(struct call *call)
{
    struct claim *claim = find_own(call);
    if (!claim || !claim->granted) {
        pin_fail(&call->err, PIN_INVALID, "there is no such claim");
        return NULL;
    }
    keep_connection(call, claim);
    if (claim->doorbell < 0) { /* a closed connection would have it ask again without end */
        pin_fail_errno(&call->err, "pind cannot keep the connection");
        return NULL;
    }
    return report_on(call, claim);
}

/* For a job whose leftover processes keep the lifeline open. */
static json_object *handle_end(struct call *call)
{
    struct claim *claim = find_own(call);
    json_object *reply = PIN_OBJECT(
        {"has_nested", pin_json_bool(claim && ledger_has_nested(&call->node->ledger, claim))});
    if (claim && reply)
        node_remove(call->node, claim);
    return reply;
}

static json_object *survey(struct call *call, const struct claim *claim)
{
    struct pin_shape shape;
    size_t nfree = 0;
    bool counts = !pin_get_bool(call->message, "shape_only", NULL);
    struct pin_request request = claim_fitted_request(claim);
    if (pin_shape(call->node->topo, &request, &shape, &call->err) < 0 ||
        (counts && offer_count_free(call->node, claim, &nfree, &call->err) < 0))
        return NULL;
    json_object *levels = json_object_new_array();
    for (size_t level = 0; level < PIN_LEVELS; level++)
        pin_json_append(&levels, pin_json_int(shape.count[level]));
    json_object *reply = PIN_OBJECT({"daemon", pin_json_text(call->node->id)}, {"shape", levels});
    if (counts)
        pin_json_put(&reply, "free_cores", pin_json_int(nfree));
    return reply;
}

static json_object *handle_survey(struct call *call)
{
    struct claim *claim = read_claim(call);
    json_object *reply = claim ? survey(call, claim) : NULL;
    claim_free(claim);
    return reply;
}

static json_object *handle_status(struct call *call)
{
    if (foreign_scan(&call->node->foreign, call->exchange->peer.pid, &call->err) < 0)
        return NULL;
    return status_of_node(call->node);
}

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
        node_refit_waiters(node);
        reply = PIN_OBJECT({"jobs", jobs_on(&node->ledger, cpus)},
                           {"system", pin_json_bool(node->site.system)});
    }
    hwloc_bitmap_free(cpus);
    return reply;
}

static json_object *handle_drain(struct call *call)
{
    return change_drains(call, pin_get_text(call->message, "reason", &call->err));
}

static json_object *handle_resume(struct call *call)
{
    return change_drains(call, NULL);
}

static json_object *handle_shutdown(struct call *call)
{
    call->exchange->shuts_down = true;
    return json_object_new_object();
}

/* A daemon that is not the system's has no other users than its own. */
enum role { ROLE_USER = 1, ROLE_OWNER = 2, ROLE_ROOT = 4, ROLE_ANY = 7 };

static const struct verb {
    const char *name;
    unsigned roles;
    json_object *(*handle)(struct call *);
} verbs[] = {
    {"claim", ROLE_ANY, handle_claim},
    {"preview", ROLE_ANY, handle_preview},
    {"started", ROLE_ANY, handle_started},
    {"news", ROLE_ANY, handle_news},
    {"end", ROLE_ANY, handle_end},
    {"survey", ROLE_ANY, handle_survey},
    {"status", ROLE_ANY, handle_status},
    {"enter", ROLE_ANY, reserve_handle_enter},
    {"reserve", ROLE_ROOT, reserve_handle_reserve},
    {"release", ROLE_ROOT, reserve_handle_release},
    {"drain", ROLE_ROOT | ROLE_OWNER, handle_drain},
    {"resume", ROLE_ROOT | ROLE_OWNER, handle_resume},
    {"shutdown", ROLE_ROOT | ROLE_OWNER, handle_shutdown},
};

static unsigned role_of(const struct call *call)
{
    uid_t uid = call->exchange->peer.uid;
    if (uid == 0)
        return ROLE_ROOT;
    if (uid == geteuid())
        return call->node->site.system ? ROLE_ROOT : ROLE_OWNER;
    return call->node->site.system ? ROLE_USER : 0;
}

static json_object *dispatch(struct call *call)
{
    const char *name = pin_get_text(call->message, "verb", NULL);
    const struct verb *verb = verbs;
    while (verb < verbs + PIN_COUNT(verbs) && strcmp(name, verb->name) != 0)
        verb++;
    unsigned role = role_of(call);
    if (!role)
        pin_fail(&call->err, PIN_INVALID,
                 "this pind serves only uid %u; set PIND_DIR to a folder of your own", geteuid());
    else if (verb == verbs + PIN_COUNT(verbs))
        pin_fail(&call->err, PIN_INVALID,
                 "this pind (" PIN_VERSION
                 ") has no request '%.40s'; run 'pinctl shutdown' so that a newer one can start",
                 name);
    else if (!(verb->roles & role))
        pin_fail(&call->err, PIN_INVALID, "only root may ask for '%s'", name);
    else
        return verb->handle(call);
    return NULL;
}

json_object *verbs_answer(struct node *node, const char *line, size_t length,
                          struct exchange *exchange)
{
    struct call call = {.node = node, .exchange = exchange};
    json_object *reply = NULL;
    node_follow_cpus(node);
    if (limits_check_structure(line, length, &call.err) == 0)
        call.message = pin_json_parse(line, length, &call.err);
    if (call.message && pin_message_check(call.message, &call.err) == 0)
        reply = dispatch(&call);
    json_object_put(call.message);
    node_note_use(node);
    if (!reply) {
        if (call.err.code == PIN_OK)
            pin_fail_memory(&call.err);
        pin_make_printable(call.err.text);
        reply = pin_error_to_json(&call.err);
    }
    return pin_message(reply);
}
