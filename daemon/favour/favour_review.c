/* A review: which claims' ranks may be favoured on which CPUs, and with what weight. */
#include <stdlib.h>
#include <string.h>

#include "daemon/favour/favour_state.h"
#include "daemon/ledger/nesting.h"
#include "daemon/node/sharing.h"

struct review {
    struct favour *favour;
    int64_t now;
    struct overlap overlap; /* of the claims without a parent */
    hwloc_bitmap_t to_keep, to_gain, shared;

    /* The last home's, since a user's jobs mostly have the same. */
    struct pin_cgroup home;
    struct anchor anchor;
    struct pin_error no_anchor;
};

static const struct job_cgroup *find_rank_cgroup(const struct favour *favour,
                                                 const struct pin_cgroup *cgroup)
{
    const struct favour_job *job;
    LIST_FOREACH (job, &favour->jobs, link) {
        for (size_t i = 0; i < job->claim->nranks; i++) {
            const struct job_cgroup *group = job->ranks[i].cpu;
            if (group && strcmp(group->cgroup.folder, cgroup->folder) == 0)
                return group;
        }
    }
    return NULL;
}

int favour_find_home(const struct favour *favour, const struct claim *claim, const char *controller,
                     struct pin_cgroup *home, bool *is_inside, struct pin_error *err)
{
    *is_inside = false;
    if (!anchor_find_home(home, claim->owner.pid, controller) || !process_is_alive(&claim->owner))
        return pin_fail(err, PIN_INVALID, "pind cannot find the cgroup of its launcher");
    if (!(*is_inside = job_cgroup_is_pins(home)))
        return 0;
    const struct job_cgroup *around = find_rank_cgroup(favour, home);
    if (!around)
        return pin_fail(err, PIN_INVALID, "it stays in the cgroup of the job around it");
    *home = around->home;
    return 0;
}

static const struct anchor *anchor_of(struct review *review, const struct pin_cgroup *home,
                                      struct pin_error *err)
{
    if (strcmp(review->home.folder, home->folder) != 0) {
        review->home = *home;
        review->no_anchor.code = PIN_OK;
        anchor_find(&review->anchor, home, SIZE_MAX, &review->no_anchor);
    }
    if (review->no_anchor.code == PIN_OK)
        return &review->anchor;
    *err = review->no_anchor;
    return NULL;
}

/* Foreign load that was there first keeps its share. But if any pinned process could end a favour,
 * every user could. */
static int remove_shared(struct review *review, const struct claim *claim, struct overlap *overlap)
{
    struct node *node = review->favour->node;
    if (overlap_find(overlap, &node->ledger, claim, true) < 0 ||
        pin_set_remove(review->to_keep, overlap->twice) < 0)
        return -1;
    if (!claim->shared)
        return 0;
    return sharing_find(review->shared, node, claim, overlap)
               ?: pin_set_remove(review->to_gain, review->shared);
}

static int find_cpus(struct review *review, struct favour_job *job)
{
    const struct claim *claim = job->claim;
    hwloc_const_bitmap_t cpus = claim->placement.cpus;
    struct overlap nested = {0};
    int result =
        hwloc_bitmap_copy(review->to_keep, cpus) ?: hwloc_bitmap_copy(review->to_gain, cpus);
    for (const struct claim *it = claim; result == 0 && it; it = it->parent)
        result = remove_shared(review, it, it->parent ? &nested : &review->overlap)
                     ?: pin_set_keep(review->to_keep, it->placement.cpus);
    overlap_clear(&nested);
    if (result < 0 || pin_set_keep(review->to_gain, review->to_keep) < 0)
        return pin_fail_memory(&job->note);
    if (!hwloc_bitmap_isequal(review->to_gain, cpus))
        pin_fail(&job->note, PIN_INVALID, "it shares cores");
    if (debts_bar(review->favour->debts, claim->uid, review->now)) {
        hwloc_bitmap_zero(review->to_gain);
        pin_fail(&job->note, PIN_INVALID, "its user's ranks have kept leaving their cores");
    }
    return 0;
}

int favour_check_claim(const struct favour *favour, const struct claim *claim,
                       struct pin_error *err)
{
    if (!favour->kind)
        return -1;
    if (!claim_holds_cores(claim))
        return pin_fail(err, PIN_INVALID, "it claims no cores");
    if (claim->nranks > (size_t)hwloc_bitmap_weight(claim->placement.cpus))
        return pin_fail(err, PIN_INVALID, "it has more ranks than CPUs");
    return 0;
}

static void review_job(struct review *review, struct favour_job *job)
{
    struct favour *favour = review->favour;
    struct pin_cgroup home;
    bool is_inside;
    job->note = (struct pin_error){0};
    bool has_home = favour_find_home(favour, job->claim, "cpu", &home, &is_inside, &job->note) == 0;
    const struct anchor *anchor = has_home ? anchor_of(review, &home, &job->note) : NULL;
    favour_job_follow(job, has_home ? &home : NULL, anchor);
    job->is_inherited =
        is_inside && !favour_job_is_whole(job) && favour_job_count_favoured(job) == 0;
    if (anchor && *anchor->limit)
        pin_fail(&job->note, PIN_INVALID, "it comes first only within %s, which is limited by %s",
                 anchor_path(&anchor->cgroup), anchor->limit);

    struct favour_terms terms = {&home, anchor, review->to_keep, review->to_gain};
    if (!anchor || job->is_inherited || favour_check_claim(favour, job->claim, &job->note) < 0 ||
        anchor_enable(anchor, "cpu", &job->note) < 0 || find_cpus(review, job) < 0)
        favour_job_withdraw(job);
    else if (favour_job_review(job, &terms))
        debts_add(&favour->debts, job->claim->uid, review->now - favour->reviewed_at, review->now);
    job->spare_tasks = anchor ? anchor->spare_tasks : INT64_MAX;
}

static bool is_all_claimed(struct review *review)
{
    const struct node *node = review->favour->node;
    return overlap_find(&review->overlap, &node->ledger, &(struct claim){0}, true) < 0 ||
           hwloc_bitmap_isincluded(node->topo->cpus, review->overlap.once);
}

/* A whole job cannot leave its cgroup. Those of one user have the weight of one login together,
 * and one that has left its cores has only the part of the machine that it claimed. */
static double weight_without_favour(const struct favour *favour, const struct favour_job *job)
{
    if (job->is_outside)
        return (double)hwloc_bitmap_weight(job->claim->placement.cpus) /
               hwloc_bitmap_weight(favour->node->topo->cpus);
    size_t count = 0;
    const struct favour_job *other;
    LIST_FOREACH (other, &favour->jobs, link)
        count += other->claim->uid == job->claim->uid && favour_job_is_whole(other) &&
                 !other->ranks->is_favoured;
    return 1.0 / (double)MAX(count, 1);
}

/* Or a chain of nested claims would have any multiple of the weight on one core. */
static double part_of_weight(const struct claim *claim)
{
    double part = 1;
    for (; claim->parent; claim = claim->parent)
        part /= 2;
    return part;
}

static void weigh_all(struct review *review)
{
    struct favour *favour = review->favour;
    if (is_all_claimed(review))
        tenth_update(&favour->tenth, hwloc_bitmap_weight(favour->node->topo->cpus), pin_now());
    else
        favour->tenth = (struct tenth){0};
    struct favour_job *job;
    LIST_FOREACH (job, &favour->jobs, link) {
        double weight = favour->tenth.weight > 0 ? favour->tenth.weight : FULL_WEIGHT;
        favour_job_weigh(job, weight * part_of_weight(job->claim),
                         favour_job_is_whole(job) ? weight_without_favour(favour, job) : 0);
    }
}

static bool has_started(const struct claim *claim)
{
    return !claim->reservation && claim->nranks > 0 && claim->ranks[0].pid > 0;
}

void favour_review_all(struct favour *favour)
{
    struct review review = {favour, pin_now(), .to_keep = hwloc_bitmap_alloc(),
                            .to_gain = hwloc_bitmap_alloc(), .shared = hwloc_bitmap_alloc()};
    struct claim *claim;
    struct favour_job *job;
    TAILQ_FOREACH (claim, &favour->node->ledger.granted, link) {
        job = favour->kind && has_started(claim) ? favour_get(favour, claim) : claim->favour;
        if (job && review.to_keep && review.to_gain && review.shared)
            review_job(&review, job);
        else if (job)
            favour_job_withdraw(job);
    }
    LIST_FOREACH (job, &favour->jobs, link)
        favour->tenth.used += favour_job_take_usage(job);
    weigh_all(&review);
    favour_limit_tasks(favour);
    debts_forget(&favour->debts, review.now);
    favour->reviewed_at = review.now;
    overlap_clear(&review.overlap);
    hwloc_bitmap_free(review.to_keep);
    hwloc_bitmap_free(review.to_gain);
    hwloc_bitmap_free(review.shared);
}
