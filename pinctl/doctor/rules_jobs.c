/* How ranks spend their time, and where their memory is. */
#include <inttypes.h>
#include <string.h>

#include "pinctl/doctor/rules.h"

enum {
    SETTLED_SECONDS = 3, /* until then a rank loads libraries and touches its memory */
    LEAST_CPU_PERCENT = 10,
    RESTLESS_PERCENT = 75, /* of the time runnable */
    SYSTEM_PERCENT = 30,   /* of its CPU time */
    MANY_FAULTS = 20000,   /* these three are a second */
    MANY_MAJOR_FAULTS = 100,
    MUCH_IO = 10 << 20,
    FAR_BYTES = 64 << 20,
};

static bool is_settled_rank(const struct suspect *suspect)
{
    return suspect_is_rank(suspect) && suspect->age >= SETTLED_SECONDS;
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
    return is_in_kernel(usage) && !is_paging(usage) && usage->runnable >= RESTLESS_PERCENT &&
           usage->io < MUCH_IO;
}

static void note_usage(struct finding *finding, const struct suspect *suspect)
{
    const struct usage *usage = &suspect->usage;
    finding_note(finding, suspect,
                 "%" PRId64 " %% system time, %" PRId64 " page faults a second, %" PRId64
                 " of them from disk",
                 system_share(usage), usage->faults + usage->major_faults, usage->major_faults);
}

void rule_polling(json_object **findings, const struct sample *sample)
{
    struct finding finding = {.command = {"pinrun --report PROGRAM"}};
    for (size_t i = 0; i < sample->nsuspects; i++) {
        if (is_settled_rank(&sample->suspects[i]) && is_polling(&sample->suspects[i].usage))
            note_usage(&finding, &sample->suspects[i]);
    }
    finding_file(
        findings, &finding, "polling", NULL,
        phrase("High system time comes from %zu rank%s polling for messages, not from paging",
               finding.count, PIN_PLURAL(finding.count))
            .text,
        "MPI ranks wait by asking the kernel over and over, so this is idle time, and the "
        "node is sound. They wait for a slower rank or for the network. To see which rank "
        "does the work:");
}

void rule_paging(json_object **findings, const struct sample *sample)
{
    struct finding from_disk = {.command = {"pinrun --report PROGRAM"}};
    struct finding fresh = {
        .command = {"MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=-1 pinrun PROGRAM"}};
    for (size_t i = 0; i < sample->nsuspects; i++) {
        const struct suspect *suspect = &sample->suspects[i];
        if (is_settled_rank(suspect) && is_paging(&suspect->usage))
            note_usage(suspect->usage.major_faults >= MANY_MAJOR_FAULTS ? &from_disk : &fresh,
                       suspect);
    }
    finding_file(findings, &from_disk, "paging", NULL,
                 "Ranks are paging: they wait for memory to come from disk",
                 "The node is short of memory, or they read a mapped file. Run fewer ranks on each "
                 "node. To see what each one needs:");
    finding_file(
        findings, &fresh, "paging", NULL,
        "High system time comes from paging: ranks keep touching new memory",
        "If they grow, pinrun --mem-limit stops that in time. If they free memory and take "
        "it again, have malloc keep it:");
}

/* Nodes without cores, of high-bandwidth memory say, are used on purpose. */
static void note_far_memory(struct finding *finding, const struct sample *sample,
                            const struct suspect *suspect)
{
    int64_t all = 0, far = 0;
    struct phrase nodes = {""};
    for (int node = 0; node < (int)sample->nnodes; node++) {
        all += suspect->memory[node];
        if (suspect->memory[node] == 0 || sample_is_near(sample, suspect->busy_cpus, node) ||
            !sample_is_near(sample, sample->topo->cpus, node))
            continue;
        phrase_add(&nodes, "%s%d", far ? "," : "", node);
        far += suspect->memory[node];
    }
    int core = pin_topo_core_of(sample->topo, hwloc_bitmap_first(suspect->busy_cpus));
    if (far < FAR_BYTES || 2 * far <= all || core < 0)
        return;
    unsigned own = sample->topo->cores[core].numa;
    finding_note(finding, suspect, "runs in NUMA node %u, with %s of its %s in node %s", own,
                 pin_size_text(far).text, pin_size_text(all).text, nodes.text);
    phrase_add(&finding->command, "%smigratepages %d %s %u", finding->count > 1 ? "; " : "",
               suspect->pid, nodes.text, own);
}

void rule_far_memory(json_object **findings, const struct sample *sample)
{
    struct finding finding = {0};
    for (size_t i = 0; i < sample->nsuspects; i++) {
        if (sample->suspects[i].memory)
            note_far_memory(&finding, sample, &sample->suspects[i]);
    }
    finding_file(
        findings, &finding, "far-memory", NULL, "Memory lies far from the cores that use it",
        "A process was moved after it had taken its memory, or its own NUMA node was full. "
        "If that has room now:");
}

void rule_stopped(json_object **findings, const struct sample *sample)
{
    for (size_t i = 0; i < sample->nholdings; i++) {
        const struct holding *job = &sample->holdings[i];
        if (job->nsleepers == 0 || hwloc_bitmap_iszero(job->cpus))
            continue;
        struct finding finding = {.command = phrase("%skill -CONT", rule_sudo(sample, job->uid))};
        for (size_t s = 0; s < job->nsleepers; s++)
            phrase_add(&finding.command, " %d", job->sleepers[s]);
        finding_note(&finding, NULL, "%s, user %s, started %" PRId64 " s ago", job->command,
                     job->user, job->seconds);
        finding_file(
            findings, &finding, "stopped", job->cpus,
            phrase("Job %s is stopped, and still holds %s", job->id, phrase_cpus(job->cpus).text)
                .text,
            "No other job gets these cores until it ends. Type fg in its shell, or:");
    }
}
