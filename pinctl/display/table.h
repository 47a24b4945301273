/* A table that fits the screen: the widest columns give way first, and empty ones vanish. */
#pragma once

#include "pinctl/display/screen.h"

enum { TABLE_MAX_COLUMNS = 10, TABLE_CELL_SIZE = 160 };

enum table_kind {
    TABLE_TEXT,   /* cut at its end */
    TABLE_NAME,   /* cut at its start, for ids that differ in their last digits */
    TABLE_WORD,   /* never cut */
    TABLE_NUMBER, /* never cut, and aligned to the right */
};

struct table_column {
    const char *heading; /* NULL after the last column */
    enum table_kind kind;
};

struct table_row {
    const char *style; /* of the first cell */
    size_t ncells;
    char cells[TABLE_MAX_COLUMNS][TABLE_CELL_SIZE];
};

/* Fills the row's next cell. */
void table_put(struct table_row *row, const char *format, ...) PIN_PRINTF(2, 3);

/* Adds an item to a list with commas, for a cell. */
void table_list(char text[TABLE_CELL_SIZE], const char *format, ...) PIN_PRINTF(2, 3);

void table_draw(const struct screen *screen, const struct table_column columns[],
                const struct table_row rows[], size_t nrows);
