#include "pinctl/display/table.h"

#include <stdarg.h>
#include <string.h>

enum { GAP = 2, LEAST_CUT_WIDTH = 4 };

void table_put(struct table_row *row, const char *format, ...)
{
    char text[2 * TABLE_CELL_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (int width = TABLE_CELL_SIZE; width >= 0 && strlen(text) >= TABLE_CELL_SIZE; width--)
        screen_cut(text, width, false);
    text[TABLE_CELL_SIZE - 1] = '\0';
    memcpy(row->cells[row->ncells++], text, strlen(text) + 1);
}

void table_list(char text[TABLE_CELL_SIZE], const char *format, ...)
{
    char item[TABLE_CELL_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(item, sizeof item, format, args);
    va_end(args);
    size_t length = strlen(text);
    snprintf(text + length, TABLE_CELL_SIZE - length, "%s%s", length ? ", " : "", item);
    pin_make_printable(text); /* it may have been cut within a character */
}

/* Returns the width of the whole table. */
static int measure(int widths[], const struct table_column columns[], const struct table_row rows[],
                   size_t nrows)
{
    int total = -GAP;
    for (size_t c = 0; columns[c].heading; c++) {
        for (size_t r = 0; r < nrows; r++) {
            int width = screen_measure(rows[r].cells[c]);
            widths[c] = MAX(widths[c], width);
        }
        if (widths[c]) {
            widths[c] = MAX(widths[c], (int)strlen(columns[c].heading));
            total += GAP + widths[c];
        }
    }
    return total;
}

static bool narrow_widest(int widths[], const struct table_column columns[])
{
    int *widest = NULL;
    for (size_t c = 0; columns[c].heading; c++) {
        bool may_cut = columns[c].kind == TABLE_TEXT || columns[c].kind == TABLE_NAME;
        if (may_cut && widths[c] > (widest ? *widest : LEAST_CUT_WIDTH))
            widest = &widths[c];
    }
    if (widest)
        --*widest;
    return widest;
}

static void draw_row(const struct screen *screen, const struct table_column columns[],
                     const int widths[], struct table_row row, const char *later_style)
{
    int owed = 0; /* spaces, held back so that no line ends in them */
    for (size_t c = 0; columns[c].heading; c++) {
        if (widths[c] == 0)
            continue;
        char *text = row.cells[c];
        screen_cut(text, widths[c], columns[c].kind == TABLE_NAME);
        int slack = widths[c] - screen_measure(text);
        int before = columns[c].kind == TABLE_NUMBER ? slack : 0;
        owed += before;
        if (*text) {
            screen_print(screen, NULL, "%*s", owed, "");
            screen_print(screen, c == 0 ? row.style : later_style, "%s", text);
            owed = 0;
        }
        owed += slack - before + GAP;
    }
    screen_print(screen, NULL, "\n");
}

void table_draw(const struct screen *screen, const struct table_column columns[],
                const struct table_row rows[], size_t nrows)
{
    int widths[TABLE_MAX_COLUMNS] = {0};
    int total = measure(widths, columns, rows, nrows);
    while (total > screen->width && narrow_widest(widths, columns))
        total--;

    struct table_row headings = {.style = STYLE_HEADING};
    for (size_t c = 0; columns[c].heading; c++)
        table_put(&headings, "%s", columns[c].heading);
    draw_row(screen, columns, widths, headings, STYLE_HEADING);
    for (size_t r = 0; r < nrows; r++)
        draw_row(screen, columns, widths, rows[r], NULL);
}
