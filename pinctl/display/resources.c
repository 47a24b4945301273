/* The sections of a host's status beside its cores: unpinned load and GPUs. */
#include <string.h>

#include "pinctl/display/gpus.h"
#include "pinctl/display/sections.h"

enum { MOST_UNPINNED_ROWS = 8 };

static int percent_of(json_object *object, const char *key)
{
    return (int)pin_get_int(object, key, INT32_MAX, NULL);
}

double unpinned_cpus(json_object *status, size_t first)
{
    double percent = 0;
    for (size_t i = first; i < pin_get_length(status, "unpinned", NULL); i++)
        percent += percent_of(pin_get_item(status, "unpinned", i), "percent");
    return percent / 100;
}

static size_t list_unpinned(struct table_row rows[], const struct snapshot *snapshot,
                            struct pin_error *err)
{
    size_t count = pin_get_length(snapshot->status, "unpinned", err);
    size_t nshown = count > MOST_UNPINNED_ROWS ? MOST_UNPINNED_ROWS - 1 : count;
    for (size_t i = 0; i < nshown; i++) {
        json_object *process = pin_get_item(snapshot->status, "unpinned", i);
        table_put(&rows[i], "~");
        table_put(&rows[i], "pid %d", (int)pin_get_int(process, "pid", INT32_MAX, err));
        table_put(&rows[i], "%s", pin_get_text(process, "user", err));
        table_put(&rows[i], "%d", percent_of(process, "percent"));
        table_put(&rows[i], "%s", pin_get_text(process, "command", err));
    }
    if (nshown == count)
        return count;
    table_put(&rows[nshown], "~");
    table_put(&rows[nshown], "%zu more", count - nshown);
    table_put(&rows[nshown], "%s", "");
    table_put(&rows[nshown], "%.0f", 100 * unpinned_cpus(snapshot->status, nshown));
    return nshown + 1;
}

static const struct table_column unpinned_columns[] = {
    {"", TABLE_WORD},       {"UNPINNED LOAD", TABLE_WORD}, {"USER", TABLE_TEXT},
    {"%CPU", TABLE_NUMBER}, {"COMMAND", TABLE_TEXT},       {0},
};
const struct section unpinned_section = {unpinned_columns, list_unpinned};

static void put_holders(struct table_row *row, const struct snapshot *snapshot, json_object *gpu)
{
    char text[TABLE_CELL_SIZE] = "";
    size_t nforeign = pin_get_length(gpu, "foreign", NULL);
    for (size_t i = 0; i < pin_get_length(gpu, "jobs", NULL); i++) {
        size_t job = snapshot_find_job(snapshot, core_job_id(gpu, i));
        if (job < snapshot->njobs)
            table_list(text, "%s", job_label(job).text);
    }
    for (size_t i = 0; i < nforeign; i++) {
        json_object *process = pin_get_item(gpu, "foreign", i);
        table_list(text, "pid %d (%s, %s)", (int)pin_get_int(process, "pid", INT32_MAX, NULL),
                   pin_get_text(process, "command", NULL), pin_get_text(process, "user", NULL));
    }
    if (nforeign == 0 && strcmp(pin_get_text(gpu, "state", NULL), "foreign") == 0)
        table_list(text, "another user's job");
    table_put(row, "%s", text);
}

static size_t list_gpus(struct table_row rows[], const struct snapshot *snapshot,
                        struct pin_error *err)
{
    size_t count = pin_get_length(snapshot->status, "gpus", err);
    for (size_t i = 0; i < count; i++) {
        json_object *gpu = pin_get_item(snapshot->status, "gpus", i);
        int64_t total = pin_get_int(gpu, "memory_total", INT64_MAX, err);
        table_put(&rows[i], "%d", (int)pin_get_int(gpu, "gpu", INT32_MAX, err));
        table_put(&rows[i], "%s%s", pin_get_text(gpu, "state", err),
                  gpu_is_idle(snapshot->status, gpu) ? ", idle" : "");
        table_put(&rows[i], pin_get(gpu, "busy_percent") ? "%d" : "%.0d",
                  percent_of(gpu, "busy_percent"));
        if (total > 0)
            table_put(&rows[i], "%.1f/%.0f GiB",
                      (double)pin_get_int(gpu, "memory_used", INT64_MAX, err) / (1 << 30),
                      (double)total / (1 << 30));
        else
            table_put(&rows[i], "%s", "");
        table_put(&rows[i], "%s", pin_get_text(gpu, "name", err));
        put_holders(&rows[i], snapshot, gpu);
    }
    return count;
}

static const struct table_column gpu_columns[] = {
    {"GPU", TABLE_NUMBER},
    {"STATE", TABLE_WORD},
    {"%BUSY", TABLE_NUMBER},
    {"MEMORY", TABLE_NUMBER},
    {"MODEL", TABLE_NAME},
    {"HOLDER", TABLE_TEXT},
    {0},
};
const struct section gpu_section = {gpu_columns, list_gpus};
