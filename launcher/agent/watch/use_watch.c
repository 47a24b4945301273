#include "launcher/agent/watch/use_watch.h"

#include <time.h>

#include "launcher/agent/setup/terms.h"

/* A rank that has lent cores must have them again within a second, which takes up to three samples.
 * Otherwise sampling takes at most one part in COST_FACTOR of a CPU. */
enum { MIN_INTERVAL_MS = 200, MAX_INTERVAL_MS = 1000, COST_FACTOR = 400, MOST_DELAY_MS = 10000 };

/* Until then, jobs that start together can still divide the cores. */
enum { BINDING_MS = 100 };

/* Load that is not pinned is no reason to move, and may last. */
enum { STARVED_SAMPLES = 2, MIN_COMPLAINT_MS = 1000, MAX_COMPLAINT_MS = 16000 };

/* Returns whether one of the rank's threads has only some of its CPUs. */
static bool check_masks(const struct use_watch *watch, size_t local_rank, hwloc_bitmap_t mask)
{
    const struct clock_sample *sample = &watch->ranks[local_rank].sample;
    hwloc_const_bitmap_t cpus = watch->moves->cores->ask.placement.domains[local_rank].cpus;
    bool is_narrow = false;
    for (size_t i = 0; i < sample->nthreads; i++) {
        const struct thread_clocks *it = &sample->threads[i];
        if (pin_affinity_get(it->thread, mask) < 0)
            continue;
        rebind_late_thread(&watch->moves->ranks[local_rank], it->process, it->thread, mask);
        is_narrow |= !hwloc_bitmap_isincluded(cpus, mask);
    }
    return is_narrow;
}

/* Returns whether there is something to report. Sets *hurries if the next sample may bring that. */
static bool judge_rank(struct use_watch *watch, size_t local_rank, hwloc_bitmap_t mask,
                       bool *hurries)
{
    const struct cores *cores = watch->moves->cores;
    const struct pin_domain *domain = &cores->ask.placement.domains[local_rank];
    struct watched_rank *rank = &watch->ranks[local_rank];
    struct use *use = &rank->use;
    size_t ncpus = (size_t)hwloc_bitmap_weight(domain->cpus);
    bool bound_itself = use_binds_itself(use);
    if (cores_binding(cores)) {
        bool may_starve = !cores->ask.shared && !cores->ask.placement.doubled;
        use->narrow = check_masks(watch, local_rank, mask) ? use->narrow + 1 : 0;
        use->starved = may_starve && !use->narrow && use_is_starved(&rank->sample, ncpus)
                           ? use->starved + 1
                           : 0;
        *hurries |= use->starved == 1 && watch->complaint_ms == MIN_COMPLAINT_MS;
    }
    use->is_told_to_bind = rank->will_bind;
    if (!rank->follows_use)
        return false;
    size_t count = use_count(&rank->sample, ncpus);
    bool has_changed = use_update(use, count, rank->sample.time);
    *hurries |= count > use->threads || MAX(domain->width, use->threads) < rank->start_width;
    return has_changed || use_binds_itself(use) != bound_itself;
}

static bool should_complain(struct use_watch *watch, int64_t now)
{
    bool is_starved = false;
    for (size_t i = 0; i < watch->moves->cores->part->nranks; i++)
        is_starved |= watch->ranks[i].use.starved >= STARVED_SAMPLES;
    if (now - watch->complained > 2 * MAX_COMPLAINT_MS)
        watch->complaint_ms = MIN_COMPLAINT_MS;
    if (!is_starved || now - watch->complained < watch->complaint_ms)
        return false;
    watch->complained = now;
    watch->complaint_ms = MIN(2 * watch->complaint_ms, MAX_COMPLAINT_MS);
    return watch->is_contended = true;
}

static void on_sample(void *context)
{
    struct use_watch *watch = context;
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    int64_t began = pin_now();
    clock_t spent = clock();
    bool has_news = false, hurries = false;
    size_t nranks = watch->moves->cores->part->nranks;
    bool has_births = births_look(&watch->births, nranks);
    for (size_t i = 0; i < nranks; i++) {
        clock_sample_take(&watch->ranks[i].sample, watch->moves->pids[i], has_births);
        has_news |= judge_rank(watch, i, mask, &hurries);
    }
    hwloc_bitmap_free(mask);
    has_news |= should_complain(watch, began);
    int64_t affordable = COST_FACTOR * (clock() - spent) / (CLOCKS_PER_SEC / 1000);
    int64_t longest = MIN(MAX(affordable, MAX_INTERVAL_MS), MOST_DELAY_MS);
    watch->interval = hurries ? MIN_INTERVAL_MS : MIN(watch->interval * 5 / 4, longest);
    timer_start_sparingly(watch->timer, watch->interval, began);
    if (has_news)
        watch->changed(watch->context);
}

void use_watch_start(struct use_watch *watch)
{
    const struct cores *cores = watch->moves->cores;
    const struct pin_request *request = &cores->part->request;
    struct watched_rank *rank = watch->ranks = xcalloc(cores->part->nranks, sizeof *watch->ranks);
    const struct pin_domain *domain = cores->ask.placement.domains;
    int64_t now = pin_now();
    for (size_t g = 0; g < request->ngroups; g++) {
        for (size_t i = 0; i < request->groups[g].nranks; i++, domain++)
            *rank++ = (struct watched_rank){
                .sample.time = now,
                .use = {.threads = request->doubts_guess ? 1 : domain->width, .confirmed = now},
                .start_width = domain->width,
                .follows_use = pin_request_follows_use(request, &request->groups[g])};
    }
    watch->complaint_ms = MIN_COMPLAINT_MS;
    watch->timer = timer_new(cores->base, on_sample, watch);
    use_watch_hurry(watch);
    for (size_t i = 0; i < cores->part->nranks; i++) {
        const struct program *program = cores->part->of_rank[i];
        rank = &watch->ranks[i];
        rank->will_bind =
            rank->start_width > 1 && terms_binds_threads(program) && terms_uses_openmp(program);
        if (rank->will_bind)
            timer_start(watch->timer, BINDING_MS);
    }
}

void use_watch_hurry(struct use_watch *watch)
{
    if (watch->interval != MIN_INTERVAL_MS)
        timer_start(watch->timer, watch->interval = MIN_INTERVAL_MS);
}

json_object *use_watch_report(struct use_watch *watch)
{
    json_object *threads = json_object_new_array(), *binds = json_object_new_array();
    for (size_t i = 0; watch->ranks && i < watch->moves->cores->part->nranks; i++) {
        pin_json_append(&threads, pin_json_int(watch->ranks[i].use.threads));
        pin_json_append(&binds, pin_json_bool(use_binds_itself(&watch->ranks[i].use)));
    }
    json_object *report = PIN_OBJECT({"threads", threads}, {"binds", binds},
                                     {"contended", pin_json_bool(watch->is_contended)});
    watch->is_contended = false;
    return must(report);
}
