/* Text laid out in columns of a terminal or a file. Widths need a UTF-8 LC_CTYPE. */
#pragma once

#include <stdio.h>

#include "libpin/sys/base.h"

enum { SCREEN_LEAST_WIDTH = 60 };

struct screen {
    FILE *out;
    int width;
    bool colour;
    int flowed; /* columns that screen_flow() has filled of the current line */

    /* A live view has these in place of `out` and `colour`. put() may change the text. */
    int height;
    void (*put)(void *context, const char *style, char *text);
    void *context;
};

/* A style is a list of SGR parameters, or NULL for none. */
#define STYLE_HEADING "1"
#define STYLE_QUIET "2"

/* A terminal's own width, with colour unless the user declines it; otherwise 80 plain columns. */
struct screen screen_for(FILE *out);

void screen_print(const struct screen *screen, const char *style, const char *format, ...)
    PIN_PRINTF(3, 4);

/* Adds a phrase to a paragraph after `gap` spaces, or on a new line if it does not fit. */
void screen_flow(struct screen *screen, int gap, const char *format, ...) PIN_PRINTF(3, 4);
void screen_end_flow(struct screen *screen);

/* Flows the text word by word, and ends the paragraph. */
void screen_paragraph(struct screen *screen, const char *text);

int screen_measure(const char *text);

/* Shortens the text to `width` columns by putting "..." for its end, or for its start. */
void screen_cut(char *text, int width, bool keep_end);
