/* The mode of --check-fabric: a launch of one probe a host. The probes are in launcher/fabric. */

#include <stdlib.h>

#include "launcher/head/mode.h"

static bool has_printed_report(const struct frame *frame)
{
    return pin_get_int(frame->json, "status", UINT8_MAX, NULL) == EXIT_FAILURE;
}

int mode_fabric_check_run(struct job *job)
{
    job->runs_pinrun = true;
    strings_add(&job->segments->argv, "pinrun");
    strings_add(&job->segments->argv, "--fabric-probe");
    return job->dry_run ? mode_dry_run(job) : mode_launch_run_pinrun(job, has_printed_report);
}
