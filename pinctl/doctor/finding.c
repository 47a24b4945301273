#include "pinctl/doctor/finding.h"

#include <stdarg.h>
#include <string.h>

enum { MOST_LINES_SHOWN = 16 };

PIN_PRINTF(2, 0) static void add_to(struct phrase *phrase, const char *format, va_list args)
{
    size_t length = strlen(phrase->text), room = sizeof phrase->text - length;
    if ((size_t)vsnprintf(phrase->text + length, room, format, args) >= room)
        phrase->text[length] = '\0';
    pin_make_printable(phrase->text + length);
}

struct phrase phrase(const char *format, ...)
{
    struct phrase result = {""};
    va_list args;
    va_start(args, format);
    add_to(&result, format, args);
    va_end(args);
    return result;
}

void phrase_add(struct phrase *phrase, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_to(phrase, format, args);
    va_end(args);
}

struct phrase phrase_cpus(hwloc_const_bitmap_t cpus)
{
    return phrase("CPU%s %s", PIN_PLURAL(hwloc_bitmap_weight(cpus)), pin_set_text(cpus).text);
}

struct phrase phrase_process(const struct process *process)
{
    struct phrase who =
        phrase("pid %d (%s, user %s", process->pid, process->command, process->user.text);
    if (process->job)
        phrase_add(&who, ", rank %d of job %s", process->rank->number, process->job->id);
    else if (process->launcher.pid)
        phrase_add(&who, ", started by %s %d", process->launcher.command, process->launcher.pid);
    phrase_add(&who, ")");
    return who;
}

static json_object *process_to_json(const struct process *process)
{
    json_object *json = PIN_OBJECT({"pid", pin_json_int(process->pid)},
                                   {"command", pin_json_text(process->command)},
                                   {"user", pin_json_text(process->user.text)});
    if (process->launcher.pid)
        pin_json_put(&json, "launcher",
                     PIN_OBJECT({"pid", pin_json_int(process->launcher.pid)},
                                {"command", pin_json_text(process->launcher.command)}));
    if (process->job) {
        pin_json_put(&json, "job", pin_json_text(process->job->id));
        pin_json_put(&json, "rank", pin_json_int(process->rank->number));
    }
    return json;
}

void finding_add_evidence(struct finding *finding, const struct process *process,
                          const char *format, ...)
{
    if (finding->count++ == 0) {
        finding->evidence = json_object_new_array();
        finding->processes = json_object_new_array();
    }
    struct phrase line = {""};
    if (process) {
        line = phrase("%s: ", phrase_process(process).text);
        pin_json_append(&finding->processes, process_to_json(process));
    }
    va_list args;
    va_start(args, format);
    add_to(&line, format, args);
    va_end(args);
    pin_json_append(&finding->evidence, pin_json_text(line.text));
}

void finding_report(json_object **findings, struct finding *finding, const char *kind,
                    hwloc_const_bitmap_t cpus, const char *summary, const char *advice)
{
    if (finding->count == 0)
        return;
    pin_json_append(findings,
                    PIN_OBJECT({"kind", pin_json_text(kind)}, {"summary", pin_json_text(summary)},
                               {"cpus", pin_json_set(cpus)}, {"evidence", finding->evidence},
                               {"processes", finding->processes}, {"advice", pin_json_text(advice)},
                               {"command", pin_json_text(finding->command.text)}));
}

void finding_draw(struct screen *screen, json_object *finding)
{
    screen_print(screen, STYLE_HEADING, "%s", pin_get_text(finding, "summary", NULL));
    fputc('\n', screen->out);
    size_t count = pin_get_length(finding, "evidence", NULL);
    for (size_t i = 0; i < MIN(count, MOST_LINES_SHOWN); i++)
        fprintf(screen->out, "  %s\n",
                json_object_get_string(pin_get_item(finding, "evidence", i)));
    if (count > MOST_LINES_SHOWN)
        fprintf(screen->out, "  and %zu more, which --json lists\n", count - MOST_LINES_SHOWN);
    screen_paragraph(screen, pin_get_text(finding, "advice", NULL));
    fprintf(screen->out, "  $ %s\n", pin_get_text(finding, "command", NULL));
}
