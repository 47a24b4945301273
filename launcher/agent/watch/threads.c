#include "launcher/agent/watch/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/elf.h"
#include "launcher/util/proctree.h"
#include "libpin/sys/proc.h"

/* Each look takes CPU time from a rank, and most programs show their ways early. */
enum { FIRST_LOOK_MS = 200, LONGEST_PAUSE_MS = 20000, CROWDED_LOOKS = 3, STRAY_LOOKS = 4 };

/* On a loaded node a library's helper thread is runnable for long, too, but does next to nothing.
 */
enum { WORKER_TICKS = 5 };

/* What the looks before this one found. */
struct suspicion {
    unsigned crowded_looks, stray_looks;
    bool is_crowded;
    struct pin_text strayed_to;
};

/* What one rank's processes were seen doing. */
struct sighting {
    const struct thread_watch *thread_watch;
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
        !hwloc_bitmap_isincluded(seen->mask, seen->thread_watch->placement->cpus))
        seen->escaped = info;
}

static void judge(struct thread_watch *thread_watch, size_t local_rank, const struct sighting *seen)
{
    int rank = thread_watch->part->ranks[local_rank];
    struct suspicion *before = &thread_watch->suspicions[local_rank];
    /* hwloc, in MPI_Init, visits every CPU and then comes back, and can queue long at a busy one.
     */
    struct pin_text strayed_to =
        seen->escaped.state ? pin_set_text(seen->mask) : (struct pin_text){""};
    bool stays = seen->escaped.state && strcmp(strayed_to.text, before->strayed_to.text) == 0;
    before->stray_looks = stays ? before->stray_looks + 1 : 1;
    if (stays && (seen->escaped.state == 'S' || before->stray_looks >= STRAY_LOOKS))
        uplink_warn(
            thread_watch->up, "escape",
            "rank %d (%s) has left its claim of CPUs %s for %s, where other jobs may run; "
            "drop its own binding (taskset, numactl, a launcher's flags), or use --bind-to none",
            rank, seen->escaped.command, pin_set_text(thread_watch->placement->cpus).text,
            strayed_to.text);
    before->strayed_to = strayed_to;
    int room = hwloc_bitmap_weight(thread_watch->placement->domains[local_rank].cpus);
    before->crowded_looks = seen->runnable > (size_t)room ? before->crowded_looks + 1 : 0;
    if (before->is_crowded || before->crowded_looks < CROWDED_LOOKS ||
        seen->working <= (size_t)room)
        return;
    before->is_crowded = true;
    uplink_warn(thread_watch->up, "threads",
                "rank %d keeps %zu threads runnable on %d CPU%s; give it more with "
                "--cpus-per-rank %zu, or run fewer threads",
                rank, seen->runnable, room, PIN_PLURAL(room), seen->runnable);
}

static void on_look(void *context)
{
    struct thread_watch *thread_watch = context;
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    bool may_escape = thread_watch->bound && cpu_hotplug_mend(&thread_watch->cpu_hotplug);
    for (size_t i = 0; i < thread_watch->part->nranks; i++) {
        struct sighting seen = {
            .thread_watch = thread_watch, .may_escape = may_escape, .mask = mask};
        if (thread_watch->pids[i] > 0)
            proctree_walk(thread_watch->pids[i], look_at_thread, &seen);
        judge(thread_watch, i, &seen);
    }
    hwloc_bitmap_free(mask);
    thread_watch->interval = MIN(thread_watch->interval * 3 / 2, LONGEST_PAUSE_MS);
    timer_start(thread_watch->timer, thread_watch->interval);
}

static void on_kernel_event(void *context)
{
    struct thread_watch *thread_watch = context;
    if (cpu_hotplug_hear(&thread_watch->cpu_hotplug) && thread_watch->timer) {
        thread_watch->interval = FIRST_LOOK_MS;
        timer_start(thread_watch->timer, 0);
    }
}

void thread_watch_start(struct thread_watch *thread_watch, struct event_base *base)
{
    if (thread_watch->bound) {
        cpu_hotplug_init(&thread_watch->cpu_hotplug, thread_watch->up, thread_watch->placement,
                         thread_watch->pids);
        if (thread_watch->cpu_hotplug.events >= 0)
            event_add(watch_new(base, thread_watch->cpu_hotplug.events, EV_READ, on_kernel_event,
                                thread_watch),
                      NULL);
    }
    thread_watch->suspicions =
        xcalloc(thread_watch->part->nranks, sizeof *thread_watch->suspicions);
    thread_watch->timer = timer_new(base, on_look, thread_watch);
    thread_watch->interval = FIRST_LOOK_MS;
    timer_start(thread_watch->timer, thread_watch->interval);
}

void thread_watch_check_programs(const struct part *part, const struct uplink *up)
{
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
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
