#include <stdlib.h>

#include "pinctl/display/table.h"
#include "pinctl/history/cells.h"
#include "pinctl/history/forms.h"

enum { GAP = 2, MOST_PADDED = 48, MOST_MEASURED = 1000 };

static const struct column {
    struct table_column table;
    cell_writer *write;
    bool is_main;
} columns[] = {
    {{"JOB", TABLE_WORD}, cell_id, true},
    {{"NAME", TABLE_TEXT}, cell_name, true},
    {{"STATUS", TABLE_WORD}, cell_status, true},
    {{"ENDED", TABLE_WORD}, cell_ended, true},
    {{"WAIT", TABLE_NUMBER}, cell_wait, true},
    {{"RUN", TABLE_NUMBER}, cell_run, true},
    {{"CORES", TABLE_NUMBER}, cell_cores, true},
    {{"CPU", TABLE_NUMBER}, cell_cpu, false},
    {{"MEMORY", TABLE_NUMBER}, cell_memory, false},
    {{"HOSTS", TABLE_TEXT}, cell_hosts, false},
    {{"DIRECTORY", TABLE_TEXT}, cell_directory, false},
    {{"OUTPUT", TABLE_TEXT}, cell_output, false},
    {{"COMMAND", TABLE_TEXT}, cell_command, true},
};
enum { NCOLUMNS = PIN_COUNT(columns) };

static struct line line;

/* By the latest jobs, which is near enough for a long listing. */
static size_t width_of(const struct column *column, struct jobs jobs)
{
    size_t width = strlen(column->table.heading);
    for (size_t i = jobs.count - MIN(jobs.count, MOST_MEASURED); i < jobs.count; i++) {
        column->write(&line, &jobs.items[i]);
        width = MAX(width, line.length);
        line.length = 0;
    }
    return MIN(width, MOST_PADDED);
}

/* Aligns the cell that begins at `start`, and leaves the gap after it. */
static void pad(const struct column *column, size_t start, size_t width)
{
    size_t length = line.length - start, slack = width - MIN(length, width);
    if (line.length + slack + GAP >= sizeof line.text)
        return;
    memset(line.text + line.length, ' ', slack + GAP);
    if (column->table.kind == TABLE_NUMBER) {
        memmove(line.text + start + slack, line.text + start, length);
        memset(line.text + start, ' ', slack);
    }
    line.length += slack + GAP;
}

/* A NULL job gives the headings. */
static void print_row(const struct pin_record *job, const size_t widths[])
{
    for (size_t c = 0; c < NCOLUMNS; c++) {
        size_t start = line.length;
        if (job)
            columns[c].write(&line, job);
        else
            line_add(&line, columns[c].table.heading);
        if (c + 1 < NCOLUMNS)
            pad(&columns[c], start, widths[c]);
    }
    line_print(&line);
}

void form_lines(struct jobs jobs)
{
    size_t widths[NCOLUMNS];
    for (size_t c = 0; c < NCOLUMNS; c++)
        widths[c] = width_of(&columns[c], jobs);
    print_row(NULL, widths);
    for (size_t i = 0; i < jobs.count; i++)
        print_row(&jobs.items[i], widths);
}

/* On a narrow screen the command matters more than the year. */
static void fill_cell(struct table_row *row, const struct column *column,
                      const struct pin_record *job)
{
    if (column->write != cell_name || *job->name) /* an empty column vanishes */
        column->write(&line, job);
    size_t skipped = column->write == cell_ended ? strlen("2026-") : 0;
    table_put(row, "%.*s", (int)(line.length - skipped), line.text + skipped);
    line.length = 0;
}

int form_table(struct jobs jobs, struct pin_error *err)
{
    struct table_column headings[TABLE_MAX_COLUMNS + 1] = {0}, *heading = headings;
    struct table_row *rows = pin_calloc(jobs.count, sizeof *rows, err);
    if (!rows)
        return -1;
    for (const struct column *column = columns; column < columns + NCOLUMNS; column++) {
        if (!column->is_main)
            continue;
        *heading++ = column->table;
        for (size_t i = 0; i < jobs.count; i++)
            fill_cell(&rows[i], column, &jobs.items[i]);
    }
    struct screen screen = screen_for(stdout);
    table_draw(&screen, headings, rows, jobs.count);
    free(rows);
    return 0;
}
