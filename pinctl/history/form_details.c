#include <stdio.h>

#include "pinctl/history/cells.h"
#include "pinctl/history/forms.h"

static struct line line;

static void begin(const char *label)
{
    printf("  %-10s ", label);
}

static void print_text(const char *label, const char *text)
{
    if (!*text)
        return;
    begin(label);
    cell_add_text(&line, text);
    line_print(&line);
}

static const char *explanation_of(const struct pin_record *job)
{
    static const char *const texts[PIN_CAUSES] = {
        [PIN_CAUSE_KILLED] = "its pinrun was killed; the figures are as of its last record",
        [PIN_CAUSE_REBOOTED] = "its host went down; the figures are as of its last record",
        [PIN_CAUSE_LOST] = "its pinrun has long been silent; pinctl history on its host says more",
    };
    return texts[job->cause] ?: job->message;
}

static void print_times(const struct pin_record *job)
{
    begin("submitted");
    cell_add_date(&line, job->submitted);
    line_add(&line, ", waited ");
    cell_wait(&line, job);
    line_add(&line, job->run_ms < 0 ? ", never started" : ", ran ");
    if (job->run_ms >= 0)
        cell_run(&line, job);
    line_print(&line);
}

static void print_use(const char *label, int64_t count, int64_t held, int64_t used)
{
    if (count <= 0)
        return;
    begin(label);
    line_add_number(&line, count, 1);
    line_add(&line, ", held for ");
    cell_add_duration(&line, held);
    line_add(&line, " in all");
    if (used >= 0 && held > 0) {
        line_add(&line, ", busy for ");
        cell_add_duration(&line, used);
        line_add(&line, " (");
        cell_add_percent(&line, used, held);
        line_add(&line, ")");
    }
    line_print(&line);
}

static void print_job(const struct pin_record *job)
{
    cell_id(&line, job);
    line_add(&line, job->detached > 0 ? ", detached" : "");
    line_add(&line, job->nested > 0 ? ", inside another job" : "");
    line_print(&line);
    print_text("name", job->name);
    print_text("command", job->command);
    print_text("sweep", job->sweep);
    print_text("directory", job->directory);
    begin("status");
    cell_status(&line, job);
    line_print(&line);
    print_text("cause", explanation_of(job));
    print_times(job);
    print_text("hosts", job->hosts);
    print_use("cores", job->cores, job->core_ms, job->cpu_ms);
    print_use("GPUs", job->gpus, job->gpu_ms, job->gpu_busy_ms);
    print_text("memory", job->peak_bytes < 0 ? "" : pin_size_text(job->peak_bytes).text);
    print_text("output", job->output);
    print_text("errors", strcmp(job->errors, job->output) == 0 ? "" : job->errors);
    print_text("files", job->files);
    print_text("key", job->key);
}

void form_details(struct jobs jobs)
{
    for (size_t i = 0; i < jobs.count; i++) {
        if (i > 0)
            putchar('\n');
        print_job(&jobs.items[i]);
    }
}
