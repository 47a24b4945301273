/* Checks of what ranks on one host need to pass each other messages. */
#include "pinctl/doctor/checks.h"

static struct phrase phrase_room(struct pin_shm shm)
{
    return phrase("/dev/shm has %s free of %s", pin_size_text(shm.available).text,
                  pin_size_text(shm.total).text);
}

void check_shm(json_object **findings, const struct sample *sample)
{
    struct finding finding = {.command = {"sudo mount -o remount,size=50% /dev/shm"}};
    if (pin_shm_is_scant(sample->shm))
        finding_add_evidence(&finding, NULL, "%s", phrase_room(sample->shm).text);
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        if (process_is_rank(process) && pin_shm_is_scant(process->shm) &&
            process->shm.total != sample->shm.total)
            finding_add_evidence(&finding, process, "its %s", phrase_room(process->shm).text);
    }
    bool is_filled = pin_shm_is_scant(sample->shm) && sample->shm.total > 2 * PIN_SCANT_SHM;
    if (is_filled)
        finding.command = phrase("ls -lsS /dev/shm");
    finding_report(findings, &finding, "shm", NULL, "/dev/shm is too small for MPI jobs",
                   is_filled ? "Ranks then fail in MPI_Init, or die of a bus error. Remove the "
                               "files that no job uses any more:"
                             : "Ranks then fail in MPI_Init, or die of a bus error. Start a "
                               "container with --shm-size=1g or --ipc=host; on a host:");
}

void check_cma(json_object **findings, const struct sample *sample)
{
    if (sample->cma_ban == PIN_CMA_ALLOWED)
        return;
    const struct pin_cma_words *words = &pin_cma_words[sample->cma_ban];
    struct finding finding = {.command = {PIN_WITHOUT_CMA}};
    finding_add_evidence(&finding, NULL, "%s", words->reason);
    finding_report(findings, &finding, "cma", NULL, "Ranks may not read each other's memory (CMA)",
                   phrase("MPI libraries then fail, or slow down, on large messages. To allow it, "
                          "%s. To do without:",
                          words->cure)
                       .text);
}
