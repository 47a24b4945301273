/* Building a line without printf(), which would take most of the time of a long listing. */
#pragma once

#include <string.h>

#include "libpin/history/record.h"

/* Room for a record's texts with every byte escaped. What does not fit is dropped. */
struct line {
    size_t length;
    char text[8 * PIN_RECORD_SIZE];
};

static inline void line_add_bytes(struct line *line, const char *bytes, size_t length)
{
    if (length >= sizeof line->text - line->length)
        return;
    memcpy(line->text + line->length, bytes, length);
    line->length += length;
}

static inline void line_add(struct line *line, const char *text)
{
    line_add_bytes(line, text, strlen(text));
}

/* `number` is not negative. Zeros fill it up to `digits`. */
void line_add_number(struct line *line, int64_t number, int digits);

/* A user's text, with '?' for whatever a terminal should not get. */
void line_add_printable(struct line *line, const char *text, size_t length);

/* The same in quotes, for JSON, which can have control characters. */
void line_add_json(struct line *line, const char *text, size_t length);

/* Prints it with a newline, and empties it. */
void line_print(struct line *line);
