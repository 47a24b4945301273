#include "launcher/agent/conduct.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/descent.h"
#include "launcher/elf.h"
#include "libpin/proc.h"

/* Each look takes CPU time from a rank, and most programs show their ways early. */
enum { FIRST_LOOK_MS = 200, LONGEST_PAUSE_MS = 20000, CROWDED_LOOKS = 3, STRAY_LOOKS = 4 };

/* On a loaded node a library's helper thread is runnable for long, too, but does next to nothing.
 */
enum { WORKER_TICKS = 5 };

/* What the looks before this one found. */
struct suspicion {
    unsigned crowded_looks, stray_looks;
    bool is_crowded;
    struct pin_brief strayed_to;
};

/* What one rank's processes were seen doing. */
struct sighting {
    const struct conduct *conduct;
    bool may_escape;     /* it is bound, and the kernel has not just moved it */
    hwloc_bitmap_t mask; /* of the thread that left the claim, once `escaped` is set */
    struct pin_proc escaped;
    size_t runnable, working;
};

static void look_at_thread(void *context, pid_t process, pid_t thread)
{
    (void)process;
    struct sighting *seen = context;
    struct pin_proc info;
    if (pin_proc_read(thread, &info) < 0)
        return;
    seen->runnable += info.state == 'R';
    seen->working += info.state == 'R' && info.ticks >= WORKER_TICKS;
    if (seen->may_escape && !seen->escaped.state && info.state != 'Z' &&
        pin_affinity_get(thread, seen->mask) == 0 &&
        !hwloc_bitmap_isincluded(seen->mask, seen->conduct->placement->cpus))
        seen->escaped = info;
}

static void judge(struct conduct *conduct, size_t local_rank, const struct sighting *seen)
{
    int rank = conduct->part->ranks[local_rank];
    struct suspicion *before = &conduct->suspicions[local_rank];
    /* hwloc, in MPI_Init, visits every CPU and then comes back, and can queue long at a busy one.
     */
    struct pin_brief strayed_to =
        seen->escaped.state ? pin_set_brief(seen->mask) : (struct pin_brief){""};
    bool stays = seen->escaped.state && strcmp(strayed_to.text, before->strayed_to.text) == 0;
    before->stray_looks = stays ? before->stray_looks + 1 : 1;
    if (stays && (seen->escaped.state == 'S' || before->stray_looks >= STRAY_LOOKS))
        uplink_warn(
            conduct->up, "escape",
            "rank %d (%s) has left its claim of CPUs %s for %s, where other jobs may run; "
            "drop its own binding (taskset, numactl, a launcher's flags), or use --bind-to none",
            rank, seen->escaped.command, pin_set_brief(conduct->placement->cpus).text,
            strayed_to.text);
    before->strayed_to = strayed_to;
    int room = hwloc_bitmap_weight(conduct->placement->domains[local_rank].cpus);
    before->crowded_looks = seen->runnable > (size_t)room ? before->crowded_looks + 1 : 0;
    if (before->is_crowded || before->crowded_looks < CROWDED_LOOKS ||
        seen->working <= (size_t)room)
        return;
    before->is_crowded = true;
    uplink_warn(conduct->up, "threads",
                "rank %d keeps %zu threads runnable on %d CPU%s; give it more with "
                "--cpus-per-rank %zu, or run fewer threads",
                rank, seen->runnable, room, PIN_PLURAL(room), seen->runnable);
}

static EVENT_HANDLER(on_look, struct conduct, conduct)
{
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    bool may_escape = conduct->bound && outage_mend(&conduct->outage);
    for (size_t i = 0; i < conduct->part->nranks; i++) {
        struct sighting seen = {.conduct = conduct, .may_escape = may_escape, .mask = mask};
        if (conduct->pids[i] > 0)
            descent_walk(conduct->pids[i], look_at_thread, &seen);
        judge(conduct, i, &seen);
    }
    hwloc_bitmap_free(mask);
    conduct->interval = MIN(conduct->interval * 3 / 2, LONGEST_PAUSE_MS);
    timer_start(conduct->timer, conduct->interval);
}

static EVENT_HANDLER(on_kernel_event, struct conduct, conduct)
{
    if (outage_hear(&conduct->outage) && conduct->timer) {
        conduct->interval = FIRST_LOOK_MS;
        timer_start(conduct->timer, 0);
    }
}

void conduct_watch(struct conduct *conduct, struct event_base *base)
{
    if (conduct->bound) {
        outage_init(&conduct->outage, conduct->up, conduct->placement, conduct->pids);
        if (conduct->outage.events >= 0)
            event_add(watch_new(base, conduct->outage.events, EV_READ, on_kernel_event, conduct),
                      NULL);
    }
    conduct->suspicions = xcalloc(conduct->part->nranks, sizeof *conduct->suspicions);
    conduct->timer = timer_new(base, on_look, conduct);
    conduct->interval = FIRST_LOOK_MS;
    timer_start(conduct->timer, conduct->interval);
}

void conduct_check_programs(const struct part *part, const struct uplink *up)
{
    for (size_t i = 0; i < part->brief->job.nsegments; i++) {
        const struct program *program = &part->programs[i];
        if (program->segment && program->segment->width_unasked &&
            elf_needs(program->file, "lib?(g|i|nv)omp?(5).so*"))
            uplink_warn(
                up, "threads",
                "%s uses OpenMP, but each rank gets one core, as Pin leaves the rest of the "
                "node to other jobs; set OMP_NUM_THREADS or --cpus-per-rank for more",
                program->segment->argv.items[0]);
    }
}
