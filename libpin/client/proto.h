/* The daemon's protocol: one request and one reply a connection, each a line of JSON.
 * pind-formats(5) lists the verbs. */
#pragma once

#include "libpin/sys/json.h"

enum {
    PIN_PROTOCOL_VERSION = 1,
    PIN_MAX_MESSAGE = 4 << 20, /* of a request */
    PIN_KEY_SIZE = 17,         /* a claim's random name, with its NUL */
    PIN_NAME_SIZE = 96,        /* a job's id or command, with its NUL */
};

/* The descriptors that come with a claim, in this order. A waiter gets only the first. */
enum { PIN_FD_LIFELINE, PIN_FD_LOCKS, PIN_CLAIM_FDS };

enum pin_when_full {
    PIN_WHEN_FULL_DEFAULT, /* wait for Pin's own jobs, but share with foreign load */
    PIN_WHEN_FULL_WAIT,
    PIN_WHEN_FULL_FAIL,
    PIN_WHEN_FULL_SHARE,
};
extern const char *const pin_when_full_names[]; /* ends with NULL */

/* The id of a job that this process heads: HOST.PID. In a container, a multiple of PIN_JOB_ID_PIDS
 * is added to the pid. */
enum { PIN_JOB_ID_PIDS = 10000000 };
void pin_job_id(char id[PIN_NAME_SIZE]);

/* Adds the version to a message, and takes it over. */
json_object *pin_message(json_object *fields);
#define PIN_REQUEST(verb, ...) pin_message(PIN_OBJECT({"verb", pin_json_text(verb)}, __VA_ARGS__))

/* What a message may list under "requires". */
#define PIN_FEATURE_MEMORY "memory claims"

/* Refuses a message or record that has no version, or requires what this release lacks. */
int pin_message_check(json_object *message, struct pin_error *err);

json_object *pin_error_to_json(const struct pin_error *err);

/* Returns -1 and fills *err if the reply is an error. */
int pin_error_from_json(json_object *reply, struct pin_error *err);
