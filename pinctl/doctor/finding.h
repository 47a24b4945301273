/* A finding, from its parts to JSON, and from JSON to the screen. */
#ifndef PINCTL_DOCTOR_FINDING_H
#define PINCTL_DOCTOR_FINDING_H

#include "libpin/sys/json.h"
#include "pinctl/doctor/sample.h"
#include "pinctl/screen.h"

/* Printable text that lives to the end of the calling expression. */
struct phrase {
    char text[4096];
};
struct phrase phrase(const char *format, ...) PIN_PRINTF(1, 2);

/* Adds all of it or nothing: half a pid would be another process. */
void phrase_add(struct phrase *phrase, const char *format, ...) PIN_PRINTF(2, 3);

struct phrase phrase_cpus(hwloc_const_bitmap_t cpus);        /* "CPU 3", "CPUs 0-5" */
struct phrase phrase_suspect(const struct suspect *suspect); /* with its user and launcher */

/* Zero it, and add evidence; with none, filing it does nothing. */
struct finding {
    size_t count; /* lines of evidence */
    json_object *evidence, *processes;
    struct phrase command;
};

/* A line of evidence, which starts with `suspect` unless that is NULL. */
void finding_note(struct finding *finding, const struct suspect *suspect, const char *format, ...)
    PIN_PRINTF(3, 4);

/* Appends it to the array, as pin_json_append() does. `cpus` may be NULL. */
void finding_file(json_object **findings, struct finding *finding, const char *kind,
                  hwloc_const_bitmap_t cpus, const char *summary, const char *advice);

void finding_draw(struct screen *screen, json_object *finding);

#endif
