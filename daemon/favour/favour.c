/* What can be done on this machine, when reviews take place, and what the status says. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/favour/favour_state.h"

/* Moving a process takes the kernel some milliseconds, which a short job would not win back. */
enum { FIRST_REVIEW_MS = 100, MOST_BETWEEN_REVIEWS_MS = 1000 };

static void review_within(struct favour *favour, int64_t milliseconds)
{
    int64_t due = pin_now() + milliseconds;
    if (evtimer_pending(favour->timer, NULL) && favour->due <= due)
        return;
    favour->due = due;
    event_add(favour->timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000});
}

/* More often after a change, while the weight settles. A rank can see a review happen, so the next
 * is as likely in any step of time, also the first. */
static int64_t time_to_next_review(const struct favour *favour)
{
    enum { STEPS = 16 };
    char digits[STEPS + 3];
    pin_random_token(digits, sizeof digits);
    int64_t most = MIN(pin_now() - favour->changed_at + FIRST_REVIEW_MS, MOST_BETWEEN_REVIEWS_MS);
    int64_t whole = (int64_t)MIN(strcspn(digits, "01"), STEPS - 1);
    return 1 + (256 * whole + strtol(digits + STEPS, NULL, 16)) * most / (256 * STEPS);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct favour *favour = context;
    cgroup_store_retry(&favour->store);
    favour_review_all(favour);
    if (!LIST_EMPTY(&favour->jobs) || favour->store.ending)
        review_within(favour, time_to_next_review(favour));
}

static bool has_work(const struct favour *favour)
{
    return favour && (favour->kind || !LIST_EMPTY(&favour->jobs));
}

void favour_review_soon(struct favour *favour)
{
    if (!has_work(favour))
        return;
    favour->changed_at = pin_now();
    review_within(favour, FIRST_REVIEW_MS);
}

void favour_review(struct favour *favour)
{
    favour_review_soon(favour);
    if (favour && !LIST_EMPTY(&favour->jobs))
        review_within(favour, 0);
}

static int find_kind(struct favour *favour, struct pin_error *why)
{
    const struct config *config = &favour->node->config;
    struct anchor top = {0};
    if (config->no_favour)
        return pin_fail(why, PIN_INVALID, "pind was started with --no-favour");
    if (!favour->node->backend->has_real_cpus)
        return pin_fail(why, PIN_INVALID, "this is a pretend machine");
    bool has_cgroups = anchor_find_home(&top.cgroup, 0, "cpu");
    if (geteuid() != 0 || !config->system) {
        struct pin_cgroup home = top.cgroup;
        if (geteuid() == 0 || !has_cgroups || access(home.folder, W_OK) < 0 ||
            anchor_find(&top, &home, SIZE_MAX, NULL) < 0 || !anchor_offers(&top, "cpu"))
            return pin_fail(why, PIN_INVALID,
                            "it takes the system daemon, or a delegated cgroup with the cpu "
                            "controller");
        favour->kind = "delegated";
        return pin_fail(why, PIN_INVALID, "jobs come first only within %s",
                        anchor_path(&top.cgroup));
    }
    top.cgroup.folder[top.cgroup.top] = '\0';
    if (!has_cgroups || !anchor_offers(&top, "cpu"))
        return pin_fail(why, PIN_INVALID, "no cgroup hierarchy has the cpu controller");
    if (access(top.cgroup.folder, W_OK) < 0)
        return pin_fail_errno(why, "pind may not make cgroups in %s", top.cgroup.folder);
    favour->kind = top.cgroup.unified ? "cgroup-v2" : "cgroup-v1";
    return 0;
}

struct favour *favour_create(struct node *node, int dir, struct pin_error *err)
{
    struct favour *favour = pin_calloc(1, sizeof *favour, err);
    if (favour && !(favour->timer = evtimer_new(node->base, on_timer, favour))) {
        free(favour);
        pin_fail_memory(err);
        return NULL;
    }
    if (!favour)
        return NULL;
    favour->node = node;
    cgroup_store_init(&favour->store, dir);
    find_kind(favour, &favour->note);
    if (!TAILQ_EMPTY(&node->ledger.granted))
        favour_review_soon(favour);
    return favour;
}

static void forget(struct favour_job *job)
{
    LIST_REMOVE(job, link);
    job->claim->favour = NULL;
    favour_job_destroy(job);
}

void favour_destroy(struct favour *favour)
{
    if (!favour)
        return;
    for (struct favour_job *job = LIST_FIRST(&favour->jobs), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        forget(job);
    }
    cgroup_store_clear(&favour->store);
    debts_forget(&favour->debts, INT64_MAX);
    event_free(favour->timer);
    free(favour);
}

struct favour_job *favour_get(struct favour *favour, struct claim *claim)
{
    if (!claim->favour && (claim->favour = favour_job_create(claim, &favour->store)))
        LIST_INSERT_HEAD(&favour->jobs, claim->favour, link);
    return claim->favour;
}

void favour_end(struct favour *favour, const struct claim *claim)
{
    struct favour_job *job = claim->favour;
    if (!job)
        return;
    favour_review_soon(favour);
    favour->tenth.used += favour_job_take_usage(job);
    forget(job);
}

static void put_note(json_object **object, struct pin_error note)
{
    if (*note.text)
        pin_json_put(object, "favour_note", pin_json_text(pin_make_printable(note.text)));
}

void favour_put_daemon(json_object **daemon, const struct favour *favour)
{
    pin_json_put(daemon, "favour", pin_json_text(favour && favour->kind ? favour->kind : "none"));
    if (favour)
        put_note(daemon, favour->note);
}

static void put_left_ranks(json_object **object, const struct favour_job *job)
{
    json_object *ranks = NULL;
    for (size_t i = 0; i < job->claim->nranks; i++) {
        if (job->ranks[i].has_left && (ranks || (ranks = json_object_new_array())))
            pin_json_append(&ranks, pin_json_int(job->claim->ranks[i].rank));
    }
    if (ranks)
        pin_json_put(object, "left_ranks", ranks);
}

static bool is_favoured(const struct favour_job *job)
{
    while (job && job->is_inherited)
        job = job->claim->parent ? job->claim->parent->favour : NULL;
    return job && favour_job_count_favoured(job) == job->claim->nranks;
}

void favour_put_job(json_object **job, const struct favour *favour, const struct claim *claim)
{
    const struct favour_job *found = favour ? claim->favour : NULL;
    pin_json_put(job, "favoured", pin_json_bool(is_favoured(found)));
    if (!found)
        return;
    put_note(job, found->note);
    put_left_ranks(job, found);
    if (found->memory)
        pin_json_put(job, "memory_enforced", pin_json_bool(true));
}
