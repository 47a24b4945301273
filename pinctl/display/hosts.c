/* Several hosts' status as text: a line for each, then each in full. */

#include <stdlib.h>

#include "pinctl/display/display.h"
#include "pinctl/display/sections.h"

static const struct table_column columns[] = {
    {"HOST", TABLE_TEXT},      {"CORES", TABLE_NUMBER},
    {"FREE", TABLE_NUMBER},    {"JOBS", TABLE_NUMBER},
    {"WAITING", TABLE_NUMBER}, {"UNPINNED", TABLE_NUMBER},
    {"NOTE", TABLE_WORD},      {0},
};

static void summarize(struct table_row *row, json_object *status, struct pin_error *err)
{
    table_put(row, "%s", pin_get_text(status, "host", err));
    if (pin_get(status, "error")) {
        while (columns[row->ncells + 1].kind == TABLE_NUMBER)
            table_put(row, "-");
        table_put(row, "%s", ""); /* the last number's column shows only if a host has one */
        table_put(row, "unreachable");
        return;
    }
    struct snapshot snapshot;
    if (snapshot_read(&snapshot, status, err) == 0) {
        table_put(row, "%zu", snapshot.ncores - snapshot.in_state[CORE_OFFLINE]);
        table_put(row, "%zu", snapshot.in_state[CORE_FREE]);
        table_put(row, "%zu", snapshot.njobs);
        table_put(row, "%zu", pin_get_length(status, "waiting", err));
        if (pin_get_length(status, "unpinned", err))
            table_put(row, "%.1f", unpinned_cpus(status, 0));
    }
    snapshot_clear(&snapshot);
}

void display_unreachable(struct screen *screen, json_object *status)
{
    screen_flow(screen, 1, "%s is unreachable:", pin_get_text(status, "host", NULL));
    screen_paragraph(screen, pin_get_text(status, "error", NULL));
}

int display_hosts(struct screen *screen, json_object *statuses, struct pin_error *err)
{
    size_t count = pin_get_length(statuses, "hosts", err);
    struct table_row *rows = calloc(count + 1, sizeof *rows);
    if (!rows)
        return pin_fail_memory(err);
    for (size_t i = 0; i < count && !err->code; i++)
        summarize(&rows[i], pin_get_item(statuses, "hosts", i), err);
    if (!err->code)
        table_draw(screen, columns, rows, count);
    free(rows);
    for (size_t i = 0; i < count && !err->code; i++) {
        json_object *status = pin_get_item(statuses, "hosts", i);
        screen_print(screen, NULL, "\n");
        if (pin_get(status, "error"))
            display_unreachable(screen, status);
        else
            display_host(screen, status, err);
    }
    return err->code ? -1 : 0;
}
