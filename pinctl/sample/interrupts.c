/* Which device interrupts which CPU. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pinctl/sample/sources.h"

/* The device stands last, after two spaces or more; one shared by several has single spaces. */
static void read_device(struct interrupt_row *row, const char *rest)
{
    const char *name = NULL;
    for (const char *gap = rest; (gap = strstr(gap, "  ")); gap++)
        name = gap + strlen("  ");
    if (name)
        snprintf(row->device, sizeof row->device, "%.*s", (int)strcspn(name, "\n"), name);
    pin_make_printable(row->device);
}

/* The heading names each column's CPU, and leaves out those that are offline. */
static int add_row(struct interrupts *table, size_t ncpus, char *heading, char *line)
{
    struct interrupt_row *rows = reallocarray(table->rows, table->nrows + 1, sizeof *rows);
    if (!rows)
        return -1;
    table->rows = rows;
    struct interrupt_row *row = &rows[table->nrows++];
    *row = (struct interrupt_row){.counts = calloc(ncpus, sizeof *row->counts)};
    if (!row->counts)
        return -1;
    snprintf(row->label, sizeof row->label, "%s", strsep(&line, ":"));
    for (char *column = heading; line && (column = strstr(column, "CPU"));) {
        size_t cpu = strtoul(column + strlen("CPU"), &column, 10);
        int64_t count = strtoll(line, &line, 10);
        if (cpu < ncpus)
            row->counts[cpu] = count;
    }
    if (line && isdigit((unsigned char)*row->label))
        read_device(row, line);
    return 0;
}

static int add_file(struct interrupts *table, const char *root, const char *name, size_t ncpus)
{
    char path[PATH_MAX], *heading = NULL, *line = NULL;
    snprintf(path, sizeof path, "%s/proc/%s", root, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0; /* a container may hide it */
    int result = 0;
    if (getline(&heading, &(size_t){0}, file) > 0) {
        for (size_t size = 0; result == 0 && getline(&line, &size, file) > 0;)
            result = add_row(table, ncpus, heading, line + strspn(line, " "));
    }
    free(heading);
    free(line);
    fclose(file);
    return result;
}

int interrupts_read(struct interrupts *table, const char *root, size_t ncpus, struct pin_error *err)
{
    *table = (struct interrupts){0};
    if (add_file(table, root, "interrupts", ncpus) < 0 ||
        add_file(table, root, "softirqs", ncpus) < 0)
        return pin_fail_memory(err);
    return 0;
}

void interrupts_clear(struct interrupts *table)
{
    for (size_t i = 0; i < table->nrows; i++)
        free(table->rows[i].counts);
    free(table->rows);
    *table = (struct interrupts){0};
}

static const struct interrupt_row *find_row(const struct interrupts *table, const char *label)
{
    for (size_t i = 0; i < table->nrows; i++) {
        if (strcmp(table->rows[i].label, label) == 0)
            return &table->rows[i];
    }
    return NULL;
}

/* A flooded card is polled, and may not interrupt for a second; the count since boot then
 * decides. */
static void keep_if_top(struct top_irq *top, const struct interrupt_row *row, size_t cpu,
                        int64_t rate)
{
    if (rate < top->rate || (rate == top->rate && row->counts[cpu] <= top->lifetime))
        return;
    *top = (struct top_irq){
        .irq = (int)strtol(row->label, NULL, 10), .rate = rate, .lifetime = row->counts[cpu]};
    memcpy(top->device, row->device, sizeof top->device);
}

void interrupts_compare(struct sample *sample, const struct interrupts *before,
                        const struct interrupts *after, int64_t ms)
{
    for (size_t i = 0; i < after->nrows; i++) {
        const struct interrupt_row *now = &after->rows[i], *then = find_row(before, now->label);
        for (size_t cpu = 0; then && cpu < sample->ncpus; cpu++) {
            int64_t count = (uint32_t)(now->counts[cpu] - then->counts[cpu]); /* they wrap */
            int64_t rate = (count * 1000 + ms - 1) / ms;
            if (*now->device)
                keep_if_top(&sample->cpus[cpu].top_irq, now, cpu, rate);
            else if (strcmp(now->label, "NET_RX") == 0)
                sample->cpus[cpu].receive_rate = rate;
        }
    }
}
