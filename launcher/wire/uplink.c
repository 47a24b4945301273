#include "launcher/wire/uplink.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TEXT = 1024 };

void uplink_send(const struct uplink *up, enum frame_type type, size_t arg, json_object *json)
{
    link_send(up->link, &(struct frame){type, up->host, (uint32_t)arg, .json = json});
}

void uplink_send_joined(const struct uplink *up, enum frame_type type, size_t arg,
                        struct evbuffer *start, const char *bytes, size_t length)
{
    link_send_joined(up->link, &(struct frame){type, up->host, (uint32_t)arg, bytes, length, NULL},
                     start);
}

void uplink_send_tagged(const struct uplink *up, enum frame_type type, size_t arg, const char *tag,
                        const char *bytes, size_t length)
{
    struct evbuffer *start = must(evbuffer_new());
    evbuffer_add(start, tag, strlen(tag) + 1);
    uplink_send_joined(up, type, arg, start, bytes, length);
    evbuffer_free(start);
}

void uplink_note(const struct uplink *up, const char *format, ...)
{
    char text[MAX_TEXT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    uplink_send(up, FRAME_NOTE, 0, must(PIN_OBJECT({"text", pin_json_text(text)})));
}

void uplink_warn(const struct uplink *up, const char *kind, const char *format, ...)
{
    char text[MAX_TEXT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    uplink_send(up, FRAME_WARNING, 0,
                must(PIN_OBJECT({"kind", pin_json_text(kind)}, {"text", pin_json_text(text)})));
}

void uplink_fail(const struct uplink *up, enum failure kind, int status, const char *format, ...)
{
    char text[MAX_TEXT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    uplink_send(up, FRAME_FAILED, kind,
                must(PIN_OBJECT({"status", pin_json_int(status)}, {"text", pin_json_text(text)})));
}
