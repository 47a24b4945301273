#include "launcher/head/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/head/remarks.h"

/* Beyond these, the table has the spread and the ranks that stand out. */
enum { MOST_ROWS = 32 };

static const enum figure columns[] = {USED_ELAPSED, USED_USER,     USED_SYSTEM,
                                      USED_WAITING, USED_SWITCHES, USED_MEMORY};

struct widths {
    int rank, host, cpus;
};

static int fail_to_write(const char *path, struct pin_error *err)
{
    return pin_fail_errno(err, "cannot write the report to %s", path);
}

int report_check_file(const char *path, struct pin_error *err)
{
    FILE *file = fopen(path, "ae");
    return file && fclose(file) == 0 ? 0 : fail_to_write(path, err);
}

void report_add(struct report *report, size_t world, json_object *usage)
{
    report->ranks = xgrow(report->ranks, report->nranks, sizeof *report->ranks);
    report->ranks[report->nranks] = usage_from_json(usage);
    report->ranks[report->nranks++].world = world;
}

static int by_rank(const void *left, const void *right)
{
    const struct usage *a = left, *b = right;
    return a->world != b->world ? (a->world > b->world) - (a->world < b->world) : a->rank - b->rank;
}

static struct remarks sort_and_remark(struct report *report)
{
    qsort(report->ranks, report->nranks, sizeof *report->ranks, by_rank);
    return remarks_make(report->ranks, report->nranks);
}

static void print_row(FILE *out, struct widths widths, const char *rank, const char *host,
                      const char *cpus, const int64_t figures[])
{
    fprintf(out, "%-*s  %-*s  %-*s", widths.rank, rank, widths.host, host, widths.cpus, cpus);
    for (size_t i = 0; i < PIN_COUNT(columns); i++) {
        int64_t figure = figures[columns[i]];
        if (columns[i] == USED_MEMORY)
            fprintf(out, " %9s\n", pin_size_text(figure).text);
        else if (columns[i] == USED_SWITCHES)
            fprintf(out, " %9" PRId64, figure);
        else
            fprintf(out, " %8.2fs", (double)figure / 1000);
    }
}

static bool has_row(const struct report *report, const struct remarks *remarks, size_t index)
{
    bool named = false;
    for (size_t i = 0; i < remarks->count; i++)
        named |= remarks->items[i].rank == &report->ranks[index];
    return named || report->nranks <= MOST_ROWS;
}

static void print_table(const struct report *report, const struct remarks *remarks, FILE *out)
{
    struct widths widths = {report->nranks > MOST_ROWS ? 6 : 4, 4, 4};
    for (size_t i = 0; i < report->nranks; i++) {
        if (!has_row(report, remarks, i))
            continue;
        widths.rank = MAX(widths.rank, (int)strlen(rank_name(&report->ranks[i]).text));
        widths.host = MAX(widths.host, (int)strlen(report->ranks[i].host));
        widths.cpus = MAX(widths.cpus, (int)strlen(report->ranks[i].cpus));
    }
    fprintf(out, "%-*s  %-*s  %-*s   ELAPSED      USER    SYSTEM   WAITING  SWITCHES    MEMORY\n",
            widths.rank, "RANK", widths.host, "HOST", widths.cpus, "CPUS");
    for (size_t i = 0; i < report->nranks; i++) {
        const struct usage *rank = &report->ranks[i];
        if (has_row(report, remarks, i))
            print_row(out, widths, rank_name(rank).text, rank->host, rank->cpus, rank->figures);
    }
    if (report->nranks <= MOST_ROWS)
        return;
    print_row(out, widths, "least", "", "", remarks->spread.least);
    print_row(out, widths, "median", "", "", remarks->spread.median);
    print_row(out, widths, "most", "", "", remarks->spread.most);
    fprintf(out, "Those are of %zu ranks; --report=FILE lists each.\n", report->nranks);
}

static void print_moves(const struct report *report, FILE *out)
{
    const struct usage *most = report->ranks;
    size_t nmoved = 0;
    for (const struct usage *it = report->ranks; it < report->ranks + report->nranks; it++) {
        nmoved += it->figures[USED_MOVES] > 0;
        most = it->figures[USED_MOVES] > most->figures[USED_MOVES] ? it : most;
    }
    int64_t moves = most->figures[USED_MOVES];
    if (nmoved > 1)
        fprintf(out, "%zu ranks moved, each up to %" PRId64 " time%s; CPUS are their last.\n",
                nmoved, moves, PIN_PLURAL(moves));
    else if (nmoved == 1)
        fprintf(out, "Rank %s moved %" PRId64 " time%s; CPUS are its last.\n", rank_name(most).text,
                moves, PIN_PLURAL(moves));
}

void report_print(struct report *report, FILE *out)
{
    if (report->nranks == 0)
        return;
    struct remarks remarks = sort_and_remark(report);
    print_table(report, &remarks, out);
    print_moves(report, out);
    for (size_t i = 0; i < remarks.count; i++)
        fprintf(out, "%s\n", remarks.items[i].text);
    if (remarks.count == 0 && report->status == 0)
        fputs("Nothing stands out.\n", out);
    remarks_clear(&remarks);
}

static void write_item(FILE *file, size_t index, json_object *item)
{
    fprintf(file, "%s\n%s", index ? "," : "", (char *)must((char *)pin_json_line(item)));
    json_object_put(item);
}

static json_object *remark_to_json(const struct remark *remark)
{
    json_object *json = PIN_OBJECT({"kind", pin_json_text(remark->kind)},
                                   {"rank", pin_json_int(remark->rank->rank)},
                                   {"text", pin_json_text(remark->text)});
    if (remark->rank->world)
        pin_json_put(&json, "world", pin_json_int(remark->rank->world));
    return json;
}

/* An item at a time: a million ranks' objects would not fit in memory. */
int report_save(struct report *report, const char *path, struct pin_error *err)
{
    if (report->nranks == 0)
        return 0;
    FILE *file = fopen(path, "we");
    if (!file)
        return fail_to_write(path, err);
    struct remarks remarks = sort_and_remark(report);
    fprintf(file, "{\"version\":1,\"status\":%d,\"ranks\":[", report->status);
    for (size_t i = 0; i < report->nranks; i++)
        write_item(file, i, usage_to_json(&report->ranks[i]));
    fputs("],\"remarks\":[", file);
    for (size_t i = 0; i < remarks.count; i++)
        write_item(file, i, remark_to_json(&remarks.items[i]));
    fputs("]}\n", file);
    remarks_clear(&remarks);
    bool failed = ferror(file);
    return fclose(file) != 0 || failed ? fail_to_write(path, err) : 0;
}

void report_clear(struct report *report)
{
    for (size_t i = 0; i < report->nranks; i++)
        usage_clear(&report->ranks[i]);
    free(report->ranks);
}
