/* Checks of running jobs: polling, paging, far memory, and jobs that are stopped. */
#include <inttypes.h>

#include "pinctl/doctor/checks.h"

enum {
    SETTLED_SECONDS = 3, /* until then a rank loads libraries and touches its memory */
    LEAST_CPU_PERCENT = 10,
    POLLING_PERCENT = 75, /* of the time runnable */
    SYSTEM_PERCENT = 30,  /* of its CPU time */
    MANY_FAULTS = 20000,  /* these three are a second */
    MANY_MAJOR_FAULTS = 100,
    MUCH_IO = 10 << 20,
    FAR_BYTES = 64 << 20,
};

static bool is_settled_rank(const struct process *process)
{
    return process_is_rank(process) && process->age >= SETTLED_SECONDS;
}

static int64_t system_share(const struct usage *usage)
{
    return 100 * usage->system / MAX(usage->user + usage->system, 1);
}

static bool is_in_kernel(const struct usage *usage)
{
    return usage->user + usage->system >= LEAST_CPU_PERCENT &&
           system_share(usage) >= SYSTEM_PERCENT;
}

static bool is_paging(const struct usage *usage)
{
    return usage->major_faults >= MANY_MAJOR_FAULTS ||
           (is_in_kernel(usage) && usage->faults >= MANY_FAULTS);
}

/* In the kernel all the time, yet it neither faults, sleeps nor moves data. */
static bool is_polling(const struct usage *usage)
{
    return is_in_kernel(usage) && !is_paging(usage) && usage->runnable >= POLLING_PERCENT &&
           usage->io < MUCH_IO;
}

static void note_usage(struct finding *finding, const struct process *process)
{
    const struct usage *usage = &process->usage;
    finding_add_evidence(finding, process,
                         "%" PRId64 " %% system time, %" PRId64 " page faults a second, %" PRId64
                         " of them from disk",
                         system_share(usage), usage->faults + usage->major_faults,
                         usage->major_faults);
}

void check_polling(json_object **findings, const struct sample *sample)
{
    struct finding finding = {.command = {"pinrun --report PROGRAM"}};
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (is_settled_rank(&sample->processes[i]) && is_polling(&sample->processes[i].usage))
            note_usage(&finding, &sample->processes[i]);
    }
    finding_report(
        findings, &finding, "polling", NULL,
        phrase("High system time comes from %zu rank%s polling for messages, not from paging",
               finding.count, PIN_PLURAL(finding.count))
            .text,
        "MPI ranks wait by asking the kernel over and over, so this is idle time, and the "
        "node is sound. They wait for a slower rank or for the network. To see which rank "
        "does the work:");
}

void check_paging(json_object **findings, const struct sample *sample)
{
    struct finding from_disk = {.command = {"pinrun --report PROGRAM"}};
    struct finding fresh = {
        .command = {"MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=-1 pinrun PROGRAM"}};
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        if (is_settled_rank(process) && is_paging(&process->usage))
            note_usage(process->usage.major_faults >= MANY_MAJOR_FAULTS ? &from_disk : &fresh,
                       process);
    }
    finding_report(
        findings, &from_disk, "paging", NULL,
        "Ranks are paging: they wait for memory to come from disk",
        "The node is short of memory, or they read a mapped file. Run fewer ranks on each "
        "node. To see what each one needs:");
    finding_report(
        findings, &fresh, "paging", NULL,
        "High system time comes from paging: ranks keep touching new memory",
        "If they grow, pinrun --mem-limit stops that in time. If they free memory and take "
        "it again, have malloc keep it:");
}

/* Nodes without cores, of high-bandwidth memory say, are used on purpose. */
static void note_far_memory(struct finding *finding, const struct sample *sample,
                            const struct process *process)
{
    int64_t all = 0, far = 0;
    struct phrase far_nodes = {""};
    for (int numa = 0; numa < (int)sample->nnuma; numa++) {
        all += process->memory[numa];
        if (process->memory[numa] == 0 || sample_is_near(sample, process->busy_cpus, numa) ||
            !sample_is_near(sample, sample->topo->cpus, numa))
            continue;
        phrase_add(&far_nodes, "%s%d", far ? "," : "", numa);
        far += process->memory[numa];
    }
    int core = pin_topo_core_of(sample->topo, hwloc_bitmap_first(process->busy_cpus));
    if (far < FAR_BYTES || 2 * far <= all || core < 0)
        return;
    unsigned own = sample->topo->cores[core].numa;
    finding_add_evidence(finding, process, "runs in NUMA node %u, with %s of its %s in node %s",
                         own, pin_size_text(far).text, pin_size_text(all).text, far_nodes.text);
    phrase_add(&finding->command, "%smigratepages %d %s %u", finding->count > 1 ? "; " : "",
               process->pid, far_nodes.text, own);
}

void check_far_memory(json_object **findings, const struct sample *sample)
{
    struct finding finding = {0};
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (sample->processes[i].memory)
            note_far_memory(&finding, sample, &sample->processes[i]);
    }
    finding_report(
        findings, &finding, "far-memory", NULL, "Memory lies far from the cores that use it",
        "A process was moved after it had taken its memory, or its own NUMA node was full. "
        "If that has room now:");
}

void check_stopped(json_object **findings, const struct sample *sample)
{
    for (size_t i = 0; i < sample->njobs; i++) {
        const struct job *job = &sample->jobs[i];
        if (job->nstopped == 0 || hwloc_bitmap_iszero(job->cpus))
            continue;
        struct finding finding = {.command = phrase("%skill -CONT", check_sudo(sample, job->uid))};
        for (size_t s = 0; s < job->nstopped; s++)
            phrase_add(&finding.command, " %d", job->stopped_pids[s]);
        finding_add_evidence(&finding, NULL, "%s, user %s, started %" PRId64 " s ago", job->command,
                             job->user, job->seconds);
        finding_report(
            findings, &finding, "stopped", job->cpus,
            phrase("Job %s is stopped, and still holds %s", job->id, phrase_cpus(job->cpus).text)
                .text,
            "No other job gets these cores until it ends. Type fg in its shell, or:");
    }
}
