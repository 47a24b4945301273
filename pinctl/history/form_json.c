/* Written by hand: json-c would take seconds over a long history. */
#include "pinctl/history/forms.h"
#include "pinctl/history/line.h"

/* Each `start` is a comma, a key and a colon. */

static inline void add_text(struct line *line, const char *start, const char *text)
{
    line_add(line, start);
    line_add_json(line, text, strlen(text));
}

static inline void add_number(struct line *line, const char *start, int64_t number)
{
    line_add(line, start);
    if (number < 0)
        line_add(line, "null");
    else
        line_add_number(line, number, 1);
}

static void add_hosts(struct line *line, const char *hosts)
{
    const char *start = "{\"host\":";
    line_add(line, ",\"hosts\":[");
    for (const char *at = hosts, *end; *at; at = end + (*end == ' ')) {
        end = strchrnul(at, ' ');
        const char *colon = memrchr(at, ':', (size_t)(end - at));
        if (!colon || end[-1] == '.') /* a long list has been cut there */
            continue;
        line_add(line, start);
        line_add_json(line, at, (size_t)(colon - at));
        line_add(line, ",\"cpus\":");
        line_add_json(line, colon + 1, (size_t)(end - colon - 1));
        line_add(line, "}");
        start = ",{\"host\":";
    }
    line_add(line, "]");
}

static void add_job(struct line *line, const struct pin_record *job)
{
    add_text(line, "{\"job\":", job->id);
    add_text(line, ",\"key\":", job->key);
    add_text(line, ",\"name\":", job->name);
    add_text(line, ",\"command\":", job->command);
    add_text(line, ",\"sweep\":", job->sweep);
    add_text(line, ",\"directory\":", job->directory);
    add_text(line, ",\"output\":", job->output);
    add_text(line, ",\"errors\":", job->errors);
    add_text(line, ",\"files\":", job->files);
    line_add(line, job->detached > 0 ? ",\"detached\":true" : ",\"detached\":false");
    line_add(line, job->nested > 0 ? ",\"nested\":true" : ",\"nested\":false");
    add_number(line, ",\"status\":", job->status);
    add_text(line, ",\"cause\":", pin_cause_names[job->cause]);
    add_text(line, ",\"message\":", job->message);
    add_number(line, ",\"submitted_ms\":", job->submitted);
    add_number(line, ",\"wait_ms\":", job->wait_ms);
    add_number(line, ",\"run_ms\":", job->run_ms);
    add_hosts(line, job->hosts);
    add_number(line, ",\"ranks\":", job->ranks);
    add_number(line, ",\"cores\":", job->cores);
    add_number(line, ",\"gpus\":", job->gpus);
    add_number(line, ",\"core_ms\":", job->core_ms);
    add_number(line, ",\"cpu_ms\":", job->cpu_ms);
    add_number(line, ",\"gpu_ms\":", job->gpu_ms);
    add_number(line, ",\"gpu_busy_ms\":", job->gpu_busy_ms);
    add_number(line, ",\"peak_bytes\":", job->peak_bytes);
    line_add(line, "}");
}

void form_json(struct jobs jobs)
{
    static struct line line;
    line_add(&line, "{\"version\":1,\"jobs\":[");
    for (size_t i = 0; i < jobs.count; i++) {
        line_add(&line, i > 0 ? "," : "");
        line_print(&line);
        add_job(&line, &jobs.items[i]);
    }
    line_add(&line, "]}");
    line_print(&line);
}
