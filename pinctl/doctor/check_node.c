/* Checks of the node's devices and limits: interrupts, CPU quotas, ports and locked memory. */
#include <inttypes.h>

#include "pinctl/doctor/checks.h"

enum {
    NOISY_PERCENT = 10, /* where placement begins to avoid a core */
    /* A card's packets are received in batches, with an interrupt for each; those that ranks send
     * each other over the loopback interface come one by one, with none. */
    LOOPBACK_RATE = 5000,
    LOOPBACK_RATIO = 10,
    LEAST_THROTTLED = 2, /* periods, which must also be a quarter of all */
    LEAST_MEMLOCK = 128 << 20,
};

static bool serves_device(const struct cpu_sample *cpu)
{
    const struct top_irq *top = &cpu->top_irq;
    bool loopback =
        cpu->receive_rate >= LOOPBACK_RATE && cpu->receive_rate > LOOPBACK_RATIO * top->rate;
    return cpu->percent.interrupt >= NOISY_PERCENT && *top->device && !loopback &&
           top->rate + cpu->receive_rate > 0;
}

static int note_noisy(struct finding *finding, const struct sample *sample, hwloc_bitmap_t noisy)
{
    for (unsigned cpu = 0; cpu < sample->ncpus; cpu++) {
        const struct cpu_sample *seen = &sample->cpus[cpu];
        if (!serves_device(seen) || hwloc_bitmap_isset(sample->drained, cpu))
            continue;
        const struct top_irq *top = &seen->top_irq;
        struct phrase rate = top->rate ? phrase("%" PRId64 " a second", top->rate)
                                       : phrase("a guess: the most frequent since boot");
        finding_add_evidence(finding, NULL,
                             "CPU %u: %" PRId64 " %% of its time, for %s (IRQ %d, %s)", cpu,
                             seen->percent.interrupt, top->device, top->irq, rate.text);
        if (hwloc_bitmap_set(noisy, cpu) < 0)
            return -1;
    }
    return 0;
}

void check_interrupts(json_object **findings, const struct sample *sample)
{
    struct finding finding = {0};
    hwloc_bitmap_t noisy = hwloc_bitmap_alloc();
    if (!noisy || note_noisy(&finding, sample, noisy) < 0)
        check_out_of_memory(findings);
    if (noisy) {
        finding.command =
            phrase("%spinctl drain %s --reason interrupts",
                   sample->system ? check_sudo(sample, 0) : "", pin_set_text(noisy).text);
        finding_report(
            findings, &finding, "interrupts", noisy,
            phrase("Serving a device's interrupts keeps %s busy", phrase_cpus(noisy).text).text,
            "Whatever runs there finishes late. Pin uses such cores last, and root can move "
            "the interrupts through /proc/irq. To leave the cores out altogether:");
    }
    hwloc_bitmap_free(noisy);
}

void check_quota(json_object **findings, const struct sample *sample)
{
    for (size_t i = 0; i < sample->nquotas; i++) {
        const struct quota_use *quota_use = &sample->quotas[i];
        if (quota_use->throttled < LEAST_THROTTLED || 4 * quota_use->throttled < quota_use->periods)
            continue;
        struct finding finding = {
            .command = phrase("pinrun -n %d PROGRAM", MAX((int)quota_use->quota, 1))};
        finding_add_evidence(
            &finding, NULL, "%s/%s: throttled in %" PRId64 " of the last %" PRId64 " periods",
            quota_use->cgroup.folder, quota_use->cgroup.unified ? "cpu.max" : "cpu.cfs_quota_us",
            quota_use->throttled, quota_use->periods);
        finding_add_evidence(&finding, &sample->processes[quota_use->member], "runs under it");
        finding_report(
            findings, &finding, "quota", NULL,
            phrase("A quota of %.3g CPU%s is throttling processes", quota_use->quota,
                   PIN_PLURAL(quota_use->quota))
                .text,
            "Once the quota is used up, all of them stand still for the rest of the period. "
            "Have it raised (docker --cpus, systemd's CPUQuota), or keep within it:");
    }
}

static const struct pin_port *active_port(const struct sample *sample)
{
    for (size_t i = 0; i < sample->nports; i++) {
        if (pin_port_is_active(&sample->ports[i].port))
            return &sample->ports[i].port;
    }
    return NULL;
}

void check_ports(json_object **findings, const struct sample *sample)
{
    for (size_t i = 0; i < sample->nports; i++) {
        const struct pin_port *port = &sample->ports[i].port;
        /* Many cards have a second port that never gets a cable. */
        if (pin_port_is_active(port) || (sample->ports[i].never_used && active_port(sample)))
            continue;
        struct finding finding = {.command = {"pinrun --check-fabric"}};
        finding_add_evidence(&finding, NULL, "%s: link layer %s, state %s", port->name,
                             port->link_layer, port->state);
        finding_report(findings, &finding, "port", NULL,
                       phrase("The verbs port %s is %s", port->name, port->state).text,
                       phrase("Jobs that need it fail, or fall back on TCP; %s. Then test it:",
                              pin_port_cure(port))
                           .text);
    }
}

/* Root is exempt from the limit. */
void check_memlock(json_object **findings, const struct sample *sample)
{
    const struct pin_port *port = active_port(sample);
    if (!port)
        return;
    struct finding finding = {0};
    if (sample->caller != 0 && sample->memlock < LEAST_MEMLOCK)
        finding_add_evidence(&finding, NULL, "your limit (ulimit -l) is %s",
                             pin_size_text(sample->memlock).text);
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        if (process_is_rank(process) && process->uid != 0 && process->memlock < LEAST_MEMLOCK)
            finding_add_evidence(&finding, process, "its limit is %s",
                                 pin_size_text(process->memlock).text);
    }
    bool raisable = sample->caller != 0 && sample->memlock < LEAST_MEMLOCK &&
                    sample->most_memlock >= LEAST_MEMLOCK;
    finding.command =
        raisable
            ? phrase("ulimit -l hard")
            : phrase("echo '* - memlock unlimited' | sudo tee /etc/security/limits.d/rdma.conf");
    finding_report(
        findings, &finding, "memlock", NULL,
        phrase("The limit on locked memory is too small for the verbs port %s", port->name).text,
        raisable ? "MPI libraries then fail or hang when they register memory. pinrun raises "
                   "the limit by itself; for other launchers:"
                 : "MPI libraries then fail or hang when they register memory. A batch system's "
                   "service needs LimitMEMLOCK=infinity; for new logins:");
}
