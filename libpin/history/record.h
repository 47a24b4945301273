/* One job in the history, and its stored form: a line of fields with tabs between them. It is not
 * JSON, since a hundred thousand are read at a time. pind-formats(5) describes it. */
#pragma once

#include "libpin/sys/base.h"

/* A line is shorter than this: texts are cut to fit. */
enum { PIN_RECORD_SIZE = 32768 };

/* A number that nobody has measured. */
enum { PIN_UNKNOWN = -1 };

enum pin_cause {
    /* It has not ended. */
    PIN_CAUSE_WAITING,
    PIN_CAUSE_RUNNING,

    /* Its head did not say how it ended, so readers infer these. */
    PIN_CAUSE_LOST, /* silent for long, on a host where the reader cannot look */
    PIN_CAUSE_KILLED,
    PIN_CAUSE_REBOOTED,

    PIN_CAUSE_SUCCEEDED,
    PIN_CAUSE_FAILED,
    PIN_CAUSE_TIMEOUT,
    PIN_CAUSE_NO_ROOM, /* it would not wait, or not any longer */
    PIN_CAUSE_INTERRUPTED,
    PIN_CAUSE_CANCELLED,
    PIN_CAUSES
};
extern const char *const pin_cause_names[PIN_CAUSES];

/* Times are milliseconds, and dates count from 1970. It owns no text, and none is NULL. */
struct pin_record {
    const char *key; /* random: unlike an id, it never recurs */
    const char *id;
    const char *name;
    enum pin_cause cause;
    const char *message; /* what pinrun said of the first failure */
    int64_t status;      /* pinrun's; 137 if it was killed or its host went down */

    int64_t submitted;
    int64_t wait_ms;
    int64_t run_ms; /* PIN_UNKNOWN if it never started */

    int64_t detached, nested; /* 0 or 1; a nested job runs on another's cores */
    int64_t ranks;
    int64_t cores, gpus;     /* the most that it held at a time */
    int64_t core_ms, gpu_ms; /* held */
    int64_t cpu_ms, gpu_busy_ms, peak_bytes;

    const char *command; /* quoted as for a shell */
    const char *sweep;   /* its values as they were typed, if it is one */
    const char *directory;
    const char *hosts;           /* with their CPUs: "a:0-3 b:0,2" */
    const char *output, *errors; /* full paths; empty unless the stream went to a file */
    const char *files;           /* the pattern that names its ranks' own files, if they have any */

    /* The head. */
    const char *host, *boot;
    int64_t pid_space, pid, pid_started;
};

bool pin_record_has_ended(const struct pin_record *record);

/* Milliseconds since 1970. */
int64_t pin_record_clock(void);

/* When it ended, or was last heard of. */
int64_t pin_record_end(const struct pin_record *record);

/* Returns the length, with the newline. */
size_t pin_record_format(const struct pin_record *record, char line[PIN_RECORD_SIZE]);

enum pin_parsed { PIN_PARSED, PIN_PARSED_DAMAGED, PIN_PARSED_LATER_VERSION };

/* Takes a line without its newline, and changes it and the byte after it. The record's texts point
 * into it. */
enum pin_parsed pin_record_parse(struct pin_record *record, char *line, size_t length);
