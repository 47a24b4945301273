/* An agent's way of telling the head something. */
#pragma once

#include "launcher/wire/link.h"

struct uplink {
    struct link *link;
    uint32_t host;
    char *name; /* as the user wrote it */
};

/* `json` may be NULL, and is taken over. */
void uplink_send(const struct uplink *up, enum frame_type type, size_t arg, json_object *json);
void uplink_send_joined(const struct uplink *up, enum frame_type type, size_t arg,
                        struct evbuffer *start, const char *bytes, size_t length);
void uplink_send_tagged(const struct uplink *up, enum frame_type type, size_t arg, const char *tag,
                        const char *bytes, size_t length);

/* The head shows every note, the first warning of each kind, and the first failure. */
void uplink_note(const struct uplink *up, const char *format, ...) PIN_PRINTF(2, 3);
void uplink_warn(const struct uplink *up, const char *kind, const char *format, ...)
    PIN_PRINTF(3, 4);
void uplink_fail(const struct uplink *up, enum failure kind, int status, const char *format, ...)
    PIN_PRINTF(4, 5);
