#include "launcher/head/totals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct open_claim {
    size_t world;
    uint32_t host, worker;
    size_t listed; /* in totals->hosts */
    struct tally tally;
};

struct host_cpus {
    char *name;
    hwloc_bitmap_t cpus;
};

static size_t find_host(struct totals *totals, const char *name)
{
    for (size_t i = 0; i < totals->nhosts; i++) {
        if (strcmp(totals->hosts[i].name, name) == 0)
            return i;
    }
    totals->hosts = xgrow(totals->hosts, totals->nhosts, sizeof *totals->hosts);
    totals->hosts[totals->nhosts] = (struct host_cpus){xstrdup(name), must(hwloc_bitmap_alloc())};
    return totals->nhosts++;
}

static struct open_claim *find_claim(struct totals *totals, const struct world *world,
                                     const struct frame *frame)
{
    for (size_t i = 0; i < totals->nclaims; i++) {
        struct open_claim *claim = &totals->claims[i];
        if (claim->host == frame->host && claim->worker == frame->arg &&
            claim->world == world->info.world)
            return claim;
    }
    totals->claims = xgrow(totals->claims, totals->nclaims, sizeof *totals->claims);
    totals->claims[totals->nclaims] =
        (struct open_claim){world->info.world, frame->host, frame->arg,
                            .listed = find_host(totals, world->job->hosts.items[frame->host])};
    return &totals->claims[totals->nclaims++];
}

/* Workers and spawned worlds follow each other, so what they held is not held any more. The hosts
 * of the first world count together, whenever each reports. */
static void close_claim(struct totals *totals, struct open_claim *claim, bool has_successors)
{
    static const enum tally_figure held[] = {TALLY_CORES, TALLY_GPUS, TALLY_PEAK_BYTES};
    for (size_t i = 0; has_successors && i < PIN_COUNT(held); i++)
        totals->sum[held[i]] -= claim->tally.figures[held[i]];
    *claim = totals->claims[--totals->nclaims];
}

void totals_add(struct totals *totals, const struct world *world, const struct frame *frame)
{
    struct open_claim *claim = find_claim(totals, world, frame);
    struct tally tally = tally_from_json(frame->json);
    for (size_t i = 0; i < TALLY_FIGURES; i++) {
        totals->sum[i] += tally.figures[i] - claim->tally.figures[i];
        totals->most[i] = MAX(totals->most[i], totals->sum[i]);
    }
    claim->tally = tally;
    totals->has_any = true;
    totals->is_nested |= tally.is_nested;
    totals->knows_gpus |= tally.knows_gpus;

    hwloc_bitmap_t cpus = pin_set_parse(pin_get_text(frame->json, "cpus", NULL), NULL);
    if (cpus && pin_set_add(totals->hosts[claim->listed].cpus, cpus) < 0)
        must(NULL);
    hwloc_bitmap_free(cpus);
    if (tally.is_complete)
        close_claim(totals, claim, world->job->sweep.values || world->info.world > 0);
}

void totals_fill(const struct totals *totals, struct pin_record *record)
{
    const int64_t *most = totals->most;
    record->nested = totals->is_nested;
    record->cores = most[TALLY_CORES];
    record->gpus = most[TALLY_GPUS];
    record->core_ms = most[TALLY_CORE_MS];
    record->gpu_ms = most[TALLY_GPU_MS];
    record->cpu_ms = totals->has_any ? most[TALLY_CPU_MS] : PIN_UNKNOWN;
    record->gpu_busy_ms = totals->knows_gpus ? most[TALLY_GPU_BUSY_MS] : PIN_UNKNOWN;
    record->peak_bytes = most[TALLY_PEAK_BYTES] ?: PIN_UNKNOWN;
}

char *totals_hosts(const struct totals *totals)
{
    char *text = NULL;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));
    for (size_t i = 0; i < totals->nhosts; i++) {
        char *cpus = NULL;
        hwloc_bitmap_list_asprintf(&cpus, totals->hosts[i].cpus);
        fprintf(out, "%s%s:%s", i ? " " : "", totals->hosts[i].name, (char *)must(cpus));
        free(cpus);
    }
    return must(fclose(out) == 0 ? text : NULL);
}

void totals_clear(struct totals *totals)
{
    for (size_t i = 0; i < totals->nhosts; i++) {
        free(totals->hosts[i].name);
        hwloc_bitmap_free(totals->hosts[i].cpus);
    }
    free(totals->hosts);
    free(totals->claims);
}
