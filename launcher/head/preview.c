#include "launcher/head/preview.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/devices/devices.h"
#include "launcher/util/exit.h"

struct row {
    const char *host;
    const struct segment *segment;
    const struct pin_domain *domain;
};

static struct row *rows_by_rank(const struct job *job, const struct plan *plan,
                                const struct pin_placement placements[])
{
    struct row *rows = xcalloc(plan->size, sizeof *rows);
    for (size_t i = 0; i < plan->nparts; i++) {
        const struct planned_part *part = &plan->parts[i];
        for (size_t n = 0; n < part->nranks; n++)
            rows[part->ranks[n].rank] =
                (struct row){job->hosts.items[part->host], &job->segments[part->ranks[n].segment],
                             &placements[i].domains[n]};
    }
    return rows;
}

static json_object *gpus_to_json(hwloc_const_bitmap_t gpus)
{
    json_object *array = json_object_new_array();
    PIN_FOREACH (gpu, gpus)
        pin_json_append(&array, pin_json_int(gpu));
    return array;
}

/* A rank at a time: the tree for a large job would take many times the memory of its plan. */
static void print_json(const struct row rows[], size_t size, const struct strings *tuning)
{
    fputs("{\"version\":1,\"ranks\":[", stdout);
    for (size_t rank = 0; rank < size; rank++) {
        const struct row *row = &rows[rank];
        json_object *json = PIN_OBJECT(
            {"rank", pin_json_int(rank)}, {"host", pin_json_text(row->host)},
            {"cpus", pin_json_set(row->domain->cpus)}, {"mems", pin_json_set(row->domain->mems)});
        if (row->segment->group.gpus)
            pin_json_put(&json, "gpus", gpus_to_json(row->domain->gpus));
        printf("%s%s", rank ? "," : "", (char *)must((char *)pin_json_line(json)));
        json_object_put(json);
    }
    json_object *variables = json_object_new_object();
    for (size_t i = 0; i < tuning->count; i++) {
        char *value = xstrdup(tuning->items[i]), *name = strsep(&value, "=");
        pin_json_put(&variables, name, pin_json_text(value));
        free(name);
    }
    printf("],\"tuning\":%s}\n", (char *)must((char *)pin_json_line(variables)));
    json_object_put(variables);
}

enum { RANK, HOST, CPUS, NUMA, GPUS, PROGRAM, COLUMNS };

static char *set_text(hwloc_const_bitmap_t set)
{
    char *text;
    return must(hwloc_bitmap_list_asprintf(&text, set) < 0 ? NULL : text);
}

static void fill_cells(char *cells[COLUMNS], size_t rank, const struct row *row)
{
    const struct strings *argv = &row->segment->argv;
    cells[RANK] = xformat("%zu", rank);
    cells[HOST] = xstrdup(row->host);
    cells[CPUS] = set_text(row->domain->cpus);
    cells[NUMA] = set_text(row->domain->mems);
    cells[GPUS] = row->segment->group.gpus ? set_text(row->domain->gpus) : xstrdup("");
    cells[PROGRAM] = pin_make_printable(xstrdup(argv->count ? argv->items[0] : "-"));
}

/* Columns of no width are left out. */
static void print_cells(const char *const cells[COLUMNS], const int widths[COLUMNS])
{
    for (int column = 0; column < PROGRAM; column++) {
        if (widths[column])
            printf("%-*s  ", widths[column], cells[column]);
    }
    puts(cells[PROGRAM]);
}

static void print_table(const struct row rows[], size_t size, const struct strings *tuning)
{
    static const char *const titles[COLUMNS] = {"RANK", "HOST", "CPUS", "NUMA", "GPUS", "PROGRAM"};
    char **cells = xcalloc(size * COLUMNS, sizeof *cells);
    int widths[COLUMNS] = {0};
    for (size_t rank = 0; rank < size; rank++)
        fill_cells(&cells[rank * COLUMNS], rank, &rows[rank]);
    for (size_t i = 0; i < size * COLUMNS; i++) {
        size_t column = i % COLUMNS;
        if (*cells[i])
            widths[column] =
                MAX(widths[column], (int)MAX(strlen(cells[i]), strlen(titles[column])));
    }
    print_cells(titles, widths);
    for (size_t rank = 0; rank < size; rank++)
        print_cells((const char *const *)&cells[rank * COLUMNS], widths);
    for (size_t i = 0; i < size * COLUMNS; i++)
        free(cells[i]);
    free(cells);
    if (tuning->count > 0)
        puts("\nTo shorten MPI_Init, unless --no-tuning is given:");
    for (size_t i = 0; i < tuning->count; i++)
        printf("  %s\n", tuning->items[i]);
}

void preview_print(const struct job *job, const struct plan *plan,
                   const struct pin_placement placements[], const struct strings *tuning)
{
    struct row *rows = rows_by_rank(job, plan, placements);
    (job->json ? print_json : print_table)(rows, plan->size, tuning);
    free(rows);
}

static int check_busy(const struct job *job, const struct pin_topo *topo, struct pin_error *err)
{
    if (job->busy && !hwloc_bitmap_isincluded(job->busy, topo->cpus))
        return pin_fail(err, PIN_INVALID, "--busy names CPUs %s, but that machine has only %s",
                        pin_set_text(job->busy).text, pin_set_text(topo->cpus).text);
    return 0;
}

static int plan_on_copies(struct plan *plan, const struct job *job, const struct pin_topo *topo,
                          struct pin_error *err)
{
    struct pin_shape shape = {0};
    if (dist_needs_shapes(job) &&
        pin_shape(topo, &(struct pin_request){.excluded = job->excluded}, &shape, err) < 0)
        return -1;
    struct host_facts *facts = xcalloc(job->hosts.count, sizeof *facts);
    for (size_t i = 0; i < job->hosts.count; i++)
        facts[i] = (struct host_facts){.same_as = i, .shape = shape};
    int result = plan_make(plan, job, facts, err);
    free(facts);
    return result;
}

static int place_sharing(const struct job *job, const struct pin_topo *topo,
                         const struct pin_request *request, struct pin_placement *placement,
                         struct pin_error *err)
{
    struct pin_penalty *penalties = xcalloc(topo->ncores, sizeof *penalties);
    for (size_t i = 0; i < topo->ncores && job->busy; i++)
        penalties[i].holders = hwloc_bitmap_intersects(topo->cores[i].cpus, job->busy) != 0;
    pin_placement_clear(placement);
    int result =
        pin_place(topo, &(struct pin_occupancy){.penalties = penalties}, request, placement, err);
    free(penalties);
    if (result == 0 && !*placement->warning)
        pin_placement_warn(placement, "too few cores are free, so the job would share some");
    return result;
}

/* The ranks' variables may hide some GPUs. This host's own devices must play no part. */
static void describe_devices(const struct job *job, struct planned_part *part)
{
    const struct segment *segment = &job->segments[part->ranks->segment];
    struct strings env = {0};
    for (size_t i = 0; i < segment->inherited.count; i++)
        strings_add(&env, segment->inherited.items[i]);
    for (size_t i = 0; i < segment->settings.count; i++)
        env_put(&env, segment->settings.items[i]);
    devices_describe_under("/dev/null", &part->request, &env);
    strings_clear(&env);
}

static int place_part(const struct job *job, struct pin_topo *topo, struct planned_part *part,
                      struct pin_placement *placement, struct pin_error *err)
{
    const struct pin_request *request = &part->request;
    const char *host = job->hosts.items[part->host];
    if (pin_request_ngpus(request))
        describe_devices(job, part);
    if (pin_request_needs_devices(request) && pin_topo_load_devices(topo, err) < 0)
        return -1;
    if (pin_place(topo, &(struct pin_occupancy){.taken = job->busy}, request, placement, err) == 0)
        return 0;
    if (err->code != PIN_FULL)
        return pin_fail(err, err->code, "%s: %s", host, err->text);
    if (job->when_full == PIN_WHEN_FULL_SHARE)
        return place_sharing(job, topo, request, placement, err);
    return pin_fail(err, PIN_FULL, "%s: %s, so it would %s; --when-full share would run it", host,
                    err->text, job->when_full == PIN_WHEN_FULL_FAIL ? "fail" : "wait");
}

/* The hosts are all alike, so the first warning stands for the rest. */
static void print_warning(const struct job *job, const struct plan *plan,
                          const struct pin_placement placements[])
{
    for (size_t i = 0; i < plan->nparts; i++) {
        if (*placements[i].warning) {
            fprintf(stderr, "pinrun: warning: %s: %s\n", job->hosts.items[plan->parts[i].host],
                    placements[i].warning);
            return;
        }
    }
}

static int place_and_print(const struct job *job, struct pin_topo *topo, const struct plan *plan,
                           struct pin_error *err)
{
    struct pin_placement *placements = xcalloc(plan->nparts, sizeof *placements);
    int result = 0;
    for (size_t i = 0; i < plan->nparts && result == 0; i++)
        result = place_part(job, topo, &plan->parts[i], &placements[i], err);
    if (result == 0) {
        print_warning(job, plan, placements);
        preview_print(job, plan, placements, &(struct strings){0});
        if (fflush(stdout) != 0)
            result = pin_fail_errno(err, "cannot write the placement");
    }
    for (size_t i = 0; i < plan->nparts; i++)
        pin_placement_clear(&placements[i]);
    free(placements);
    return result;
}

int preview_pretend(const struct job *job)
{
    struct pin_error err = {0};
    struct plan plan = {0};
    struct pin_topo *topo = pin_topo_load(job->topology, &err);
    bool shown = topo && check_busy(job, topo, &err) == 0 &&
                 plan_on_copies(&plan, job, topo, &err) == 0 &&
                 place_and_print(job, topo, &plan, &err) == 0;
    plan_clear(&plan);
    pin_topo_free(topo);
    if (shown)
        return 0;
    fprintf(stderr, "pinrun: %s\n", pin_make_printable(err.text));
    return err.code == PIN_FULL ? EXIT_FULL : EXIT_LAUNCHER;
}
