#include "pinctl/cluster.h"

#include <stdlib.h>

#include "pinctl/node.h"
#include "pinctl/picture.h"
#include "pinctl/table.h"

static const struct table_column columns[] = {
    {"HOST", TABLE_TEXT},
    {"CORES", TABLE_NUMBER},
    {"FREE", TABLE_NUMBER},
    {"JOBS", TABLE_NUMBER},
    {"WAITING", TABLE_NUMBER},
    {"NOTE", TABLE_WORD},
    {0},
};

static void summarize(struct table_row *row, json_object *status, struct pin_error *err)
{
    table_put(row, "%s", pin_get_text(status, "host", err));
    if (pin_get(status, "error")) {
        while (columns[row->ncells].kind == TABLE_NUMBER)
            table_put(row, "-");
        table_put(row, "unreachable");
        return;
    }
    struct node node;
    if (node_read(&node, status, err) == 0) {
        table_put(row, "%zu", node.ncores - node.in_state[NODE_OFFLINE]);
        table_put(row, "%zu", node.in_state[NODE_FREE]);
        table_put(row, "%zu", node.njobs);
        table_put(row, "%zu", pin_get_length(status, "waiting", err));
    }
    node_drop(&node);
}

static void draw_unreachable(struct screen *screen, json_object *status)
{
    screen_flow(screen, 1, "%s is unreachable:", pin_get_text(status, "host", NULL));
    screen_paragraph(screen, pin_get_text(status, "error", NULL));
}

int cluster_draw(struct screen *screen, json_object *census, struct pin_error *err)
{
    size_t count = pin_get_length(census, "hosts", err);
    struct table_row *rows = calloc(count + 1, sizeof *rows);
    if (!rows)
        return pin_fail_memory(err);
    for (size_t i = 0; i < count && !err->code; i++)
        summarize(&rows[i], pin_get_item(census, "hosts", i), err);
    if (!err->code)
        table_draw(screen, columns, rows, count);
    free(rows);
    for (size_t i = 0; i < count && !err->code; i++) {
        json_object *status = pin_get_item(census, "hosts", i);
        screen_print(screen, NULL, "\n");
        if (pin_get(status, "error"))
            draw_unreachable(screen, status);
        else
            picture_draw(screen, status, err);
    }
    return err->code ? -1 : 0;
}
