/* Checks of claimed GPUs: those that stand idle, and those that others use too. */
#include <string.h>

#include "pinctl/display/gpus.h"
#include "pinctl/doctor/checks.h"

static struct phrase phrase_claim(json_object *status, json_object *gpu)
{
    json_object *job = gpu_job(status, gpu, 0);
    return phrase("GPU %d of job %s (user %s)", (int)pin_get_int(gpu, "gpu", INT32_MAX, NULL),
                  pin_get_text(job, "job", NULL), pin_get_text(job, "user", NULL));
}

void check_idle_gpus(json_object **findings, const struct sample *sample)
{
    struct finding finding = {.command = {"pinctl run --gpus 1 -- PROGRAM"}};
    for (size_t i = 0; i < pin_get_length(sample->later_status, "gpus", NULL); i++) {
        json_object *gpu = pin_get_item(sample->later_status, "gpus", i);
        if (!gpu_is_idle(sample->status, pin_get_item(sample->status, "gpus", i)) ||
            !gpu_is_idle(sample->later_status, gpu))
            continue;
        bool is_unopened =
            pin_get(gpu, "processes") && pin_get_int(gpu, "processes", INT32_MAX, NULL) == 0;
        finding_add_evidence(&finding, NULL, "%s: %s", phrase_claim(sample->later_status, gpu).text,
                             is_unopened ? "no process has opened it" : "nothing runs on it");
    }
    finding_report(
        findings, &finding, "idle-gpu", NULL,
        finding.count == 1 ? "A claimed GPU stands idle"
                           : phrase("%zu claimed GPUs stand idle", finding.count).text,
        "No other job gets it meanwhile. The program may have been built without GPU support, or "
        "use fewer cards than it claimed. If only one step needs a GPU, claim it for that alone:");
}

void check_shared_gpus(json_object **findings, const struct sample *sample)
{
    struct finding finding = {.command = {"pinctl run --gpus 1 -- PROGRAM"}};
    for (size_t i = 0; i < pin_get_length(sample->status, "gpus", NULL); i++) {
        json_object *gpu = pin_get_item(sample->status, "gpus", i);
        for (size_t p = 0;
             gpu_job(sample->status, gpu, 0) && p < pin_get_length(gpu, "foreign", NULL); p++) {
            json_object *holder = pin_get_item(gpu, "foreign", p);
            struct process process = {.pid = (pid_t)pin_get_int(holder, "pid", INT32_MAX, NULL)};
            snprintf(process.command, sizeof process.command, "%s",
                     pin_get_text(holder, "command", NULL));
            pin_make_printable(process.command);
            snprintf(process.user.text, sizeof process.user.text, "%s",
                     pin_get_text(holder, "user", NULL));
            finding_add_evidence(&finding, &process, "uses %s",
                                 phrase_claim(sample->status, gpu).text);
        }
    }
    finding_report(findings, &finding, "shared-gpu", NULL,
                   "Processes outside Pin use a GPU that a job has claimed",
                   "They take its time and its memory. To give such a program a card of its own:");
}
