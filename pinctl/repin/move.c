#include "pinctl/repin/move.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "libpin/client/ask.h"
#include "libpin/sys/proc.h"
#include "pinctl/repin/plan.h"

/* A thread that has not been moved yet can start one that inherits its mask. */
enum { MAX_PASSES = 8 };

struct move {
    const struct sample *sample;
    const struct process *process;
    hwloc_const_bitmap_t to;
    hwloc_bitmap_t mask; /* scratch */
    DIR *threads;        /* stays with this process, whoever gets its pid after it */
    size_t nmoved;       /* in this pass */
};

static bool is_as_sampled(struct move *move)
{
    const struct process *process = move->process;
    struct pin_proc info;
    return move->threads && pin_proc_read(process->pid, &info) == 0 &&
           info.started == process->started && pin_proc_owner(process->pid) == process->uid &&
           pin_affinity_get(process->busy->id, move->mask) == 0 &&
           hwloc_bitmap_isequal(move->mask, process->busy->mask);
}

/* No system call sets a mask through a descriptor, so this comes right before the one by id. */
static bool is_still_its_thread(const struct move *move, pid_t thread)
{
    char name[32];
    snprintf(name, sizeof name, "%d/stat", thread);
    return faccessat(dirfd(move->threads), name, F_OK, 0) == 0;
}

/* Returns -1 with errno set. */
static int move_thread(struct move *move, pid_t thread)
{
    if (pin_affinity_get(thread, move->mask) < 0)
        return -1;
    if (hwloc_bitmap_isincluded(move->mask, move->to))
        return 0;
    if (plan_translate(move->sample, move->process, move->to, move->mask) < 0)
        return -1;
    if (!is_still_its_thread(move, thread))
        return 0;
    if (pin_affinity_set(thread, move->mask) < 0)
        return -1;
    move->nmoved++;
    return 0;
}

static enum move_result move_threads(struct move *move, struct pin_error *err)
{
    if (!is_as_sampled(move))
        return MOVE_STALE;
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        move->nmoved = 0;
        rewinddir(move->threads);
        for (pid_t thread; (thread = pin_proc_next(move->threads));) {
            if (move_thread(move, thread) < 0 && errno != ESRCH)
                return pin_fail_errno(err, "the kernel refuses to bind its thread %d to CPUs %s",
                                      thread, pin_set_text(move->to).text);
        }
        if (move->nmoved == 0)
            return pass == 0 ? MOVE_STALE : MOVE_DONE;
    }
    return MOVE_DONE;
}

static enum move_result move_now(const struct sample *sample, const struct process *process,
                                 hwloc_const_bitmap_t to, struct pin_error *err)
{
    struct move move = {sample, process, to, hwloc_bitmap_alloc(), pin_proc_threads(process->pid),
                        0};
    enum move_result result = move.mask ? move_threads(&move, err) : pin_fail_memory(err);
    if (move.threads)
        closedir(move.threads);
    hwloc_bitmap_free(move.mask);
    return result;
}

enum move_result move_process(const struct sample *sample, const struct process *process,
                              hwloc_bitmap_t to, struct pin_error *err)
{
    /* The caller may be outside the reservation, and then cannot claim a part of it. */
    if (process->reservation)
        return move_now(sample, process, to, err);

    struct pin_group group = {.nranks = 1, .width = pin_topo_count_cores(sample->topo, to)};
    struct pin_request request = {
        .groups = &group, .ngroups = 1, .crowding = PIN_CROWDING_REFUSE, .allowed = to};
    char job[PIN_NAME_SIZE];
    pin_job_id(job);
    struct pin_ask ask;
    pin_ask_init(&ask);
    ask.job = job;
    ask.command = "pinctl repin";
    ask.request = &request;
    ask.when_full = PIN_WHEN_FULL_FAIL;
    if (pin_ask_claim(&ask, err) < 0)
        return err->code == PIN_FULL ? MOVE_TAKEN : MOVE_FAILED;
    enum move_result result = move_now(sample, process, to, err);
    pin_ask_release(&ask);
    return result;
}
