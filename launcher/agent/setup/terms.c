#include "launcher/agent/setup/terms.h"

#include <string.h>

#include "launcher/batch/batch.h"
#include "launcher/util/elf.h"
#include "libpin/sys/cgroup.h"

bool terms_uses_openmp(const struct program *program)
{
    return program->file && elf_needs(program->file, "lib?(g|i|nv)omp?(5).so*");
}

bool terms_binds_threads(const struct program *program)
{
    const struct strings *env = &program->env;
    const char *bind = env_get(env, "OMP_PROC_BIND"), *intel = env_get(env, "KMP_AFFINITY");
    if (intel && *intel)
        return !strcasestr(intel, "none") && !strcasestr(intel, "disabled") &&
               strcasecmp(intel, "verbose") != 0;
    if (bind && *bind)
        return !strcasestr(bind, "false");
    return env_get(env, "OMP_PLACES") || env_get(env, "GOMP_CPU_AFFINITY");
}

/* A script for another launcher knows nothing of Pin's widths, so there the program tells. */
static void judge_guesses(struct part *part)
{
    struct pin_request *request = &part->request;
    request->doubts_guess = true;
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
        const struct program *program = &part->programs[i];
        const struct segment *segment = program->segment;
        if (!segment || !terms_uses_openmp(program))
            continue;
        request->doubts_guess = false;
        request->divides |= segment->width_unasked;
    }
}

static bool has_whole_machine(void)
{
    hwloc_bitmap_t online = pin_set_online(), mask = must(hwloc_bitmap_alloc());
    bool has = !online || pin_affinity_get(0, mask) < 0 || hwloc_bitmap_isincluded(online, mask);
    hwloc_bitmap_free(online);
    hwloc_bitmap_free(mask);
    return has;
}

/* The other cores of a batch system's node are other jobs', whether or not they are in use. */
static void limit_growth(struct part *part)
{
    struct pin_request *request = &part->request;
    if (batch_mca_components(&part->jobspec->job.segments[0].inherited)) {
        if (!has_whole_machine())
            request->most_cores = 0;
        else if (request->most_cores == 0)
            request->most_cores = 1;
    }
    size_t quota = request->divides ? pin_cpus_within_quota() : 0;
    if (quota > 0)
        request->most_cores = MIN(request->most_cores ?: quota, quota);
}

void terms_add(struct part *part)
{
    const struct job *job = &part->jobspec->job;
    struct pin_request *request = &part->request;
    if (request->floating)
        return;
    request->listens = true;
    request->spares_others = job->when_full == PIN_WHEN_FULL_DEFAULT;
    if (request->yields) /* a sweep takes free cores by starting more tasks */
        return;
    request->movable = !job->no_move;
    request->takes_turns = job->share_after != NO_LIMIT;
    if (job->is_link)
        judge_guesses(part);
    limit_growth(part);
}
