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

struct phrase phrase_suspect(const struct suspect *suspect)
{
    struct phrase who =
        phrase("pid %d (%s, user %s", suspect->pid, suspect->command, suspect->user.text);
    if (suspect->job)
        phrase_add(&who, ", rank %d of job %s", suspect->rank->number, suspect->job->id);
    else if (suspect->launcher.pid)
        phrase_add(&who, ", started by %s %d", suspect->launcher.command, suspect->launcher.pid);
    phrase_add(&who, ")");
    return who;
}

static json_object *suspect_to_json(const struct suspect *suspect)
{
    json_object *json = PIN_OBJECT({"pid", pin_json_int(suspect->pid)},
                                   {"command", pin_json_text(suspect->command)},
                                   {"user", pin_json_text(suspect->user.text)});
    if (suspect->launcher.pid)
        pin_json_put(&json, "launcher",
                     PIN_OBJECT({"pid", pin_json_int(suspect->launcher.pid)},
                                {"command", pin_json_text(suspect->launcher.command)}));
    if (suspect->job) {
        pin_json_put(&json, "job", pin_json_text(suspect->job->id));
        pin_json_put(&json, "rank", pin_json_int(suspect->rank->number));
    }
    return json;
}

void finding_note(struct finding *finding, const struct suspect *suspect, const char *format, ...)
{
    if (finding->count++ == 0) {
        finding->evidence = json_object_new_array();
        finding->processes = json_object_new_array();
    }
    struct phrase line = {""};
    if (suspect) {
        line = phrase("%s: ", phrase_suspect(suspect).text);
        pin_json_append(&finding->processes, suspect_to_json(suspect));
    }
    va_list args;
    va_start(args, format);
    add_to(&line, format, args);
    va_end(args);
    pin_json_append(&finding->evidence, pin_json_text(line.text));
}

void finding_file(json_object **findings, struct finding *finding, const char *kind,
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
