/* Building a finding (summary, evidence, advice, a command to run), and printing it. */
#pragma once

#include "libpin/sys/json.h"
#include "pinctl/display/screen.h"
#include "pinctl/sample/sample.h"

/* Printable text that lives to the end of the calling expression. */
struct phrase {
    char text[4096];
};
struct phrase phrase(const char *format, ...) PIN_PRINTF(1, 2);

/* Adds all of it or nothing: half a pid would be another process. */
void phrase_add(struct phrase *phrase, const char *format, ...) PIN_PRINTF(2, 3);

struct phrase phrase_cpus(hwloc_const_bitmap_t cpus);        /* "CPU 3", "CPUs 0-5" */
struct phrase phrase_process(const struct process *process); /* with its user and launcher */

/* Zero it, and add evidence. Without evidence, finding_report() does nothing. */
struct finding {
    size_t count; /* lines of evidence */
    json_object *evidence, *processes;
    struct phrase command;
};

/* A line of evidence, which starts by naming `process` unless that is NULL. */
void finding_add_evidence(struct finding *finding, const struct process *process,
                          const char *format, ...) PIN_PRINTF(3, 4);

/* Appends it to the array, as pin_json_append() does. `cpus` may be NULL. */
void finding_report(json_object **findings, struct finding *finding, const char *kind,
                    hwloc_const_bitmap_t cpus, const char *summary, const char *advice);

void finding_draw(struct screen *screen, json_object *finding);
