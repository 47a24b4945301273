#include "launcher/cli/rankfile.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/cli/cpulist.h"
#include "launcher/util/lines.h"
#include "launcher/util/value.h"

#define NO_HOST SIZE_MAX

struct rankfile {
    struct job *job;
    struct host_names *known;
    bool physical;
    size_t *hosts; /* the job's, each once */
    size_t nhosts;
};

/* Moves past `word` and the white space around it. */
static bool skip(const char **at, const char *word)
{
    const char *rest = after_prefix(*at + strspn(*at, " \t"), word);
    if (rest)
        *at = rest + strspn(rest, " \t");
    return rest;
}

static int read_host(const struct rankfile *file, const char *name, size_t *host,
                     struct pin_error *err)
{
    const char *at = after_prefix(name, "+n");
    size_t index;
    if (!at)
        return host_names_add(file->known, name, host, err);
    if (!scan_number(&at, file->nhosts - 1, &index) || *at)
        return refuse(err,
                      "'%.60s' is none of the job's hosts, +n0 to +n%zu; name more with -hosts",
                      name, file->nhosts - 1);
    *host = file->hosts[index];
    return 0;
}

static int read_cpus(const struct rankfile *file, const char *text, struct pin_named *cpus,
                     struct pin_error *err)
{
    const char *at = text;
    size_t package;
    cpus->numbering = file->physical ? PIN_NUMBERING_OS : PIN_NUMBERING_LOGICAL;
    if (scan_number(&at, PIN_MAX_CPUS, &package) && skip(&at, ":")) {
        if (file->physical)
            return refuse(err, "with physical numbers, write the CPUs alone, as in slot=7,9");
        *cpus = (struct pin_named){PIN_NUMBERING_PACKAGE, (unsigned)package, NULL};
        if (strcmp(at, "*") == 0)
            return 0;
    } else {
        at = text;
    }
    cpus->numbers = must(hwloc_bitmap_alloc());
    if (!scan_cpus(at, ',', cpus->numbers))
        return refuse(err,
                      "'%.60s' is not a slot; write cores (7,9 or 0-3), or one package's "
                      "(1:0-1 or 0:*), below %d",
                      text, PIN_MAX_CPUS);
    return 0;
}

static struct location *location_of(struct job *job, size_t rank)
{
    while (job->nlocations <= rank) {
        job->locations = xgrow(job->locations, job->nlocations, sizeof *job->locations);
        job->locations[job->nlocations++].host = NO_HOST;
    }
    return &job->locations[rank];
}

static int read_location(void *context, char *line, size_t number, struct pin_error *err)
{
    const struct rankfile *file = context;
    const char *at = without_comment(line);
    size_t rank;
    (void)number;
    bool valid = skip(&at, "rank") && scan_number(&at, SIZE_MAX, &rank) && skip(&at, "=");
    const char *slot = at + strcspn(at, " \t");
    size_t name_length = (size_t)(slot - at);
    if (!valid || !(skip(&slot, "slots") || skip(&slot, "slot")) || !skip(&slot, "="))
        return refuse(err, "'%.60s' is not a rank's line; write it as in: rank 0=HOST slot=0-1",
                      line);
    if (rank >= JOB_MAX_RANKS)
        return refuse(err, "a job has at most %d ranks; number them from 0", JOB_MAX_RANKS);
    struct location *location = location_of(file->job, rank);
    if (location->host != NO_HOST)
        return refuse(err, "rank %zu has a line already; give each rank one", rank);
    char *name = must(strndup(at, name_length));
    int result = read_host(file, name, &location->host, err);
    free(name);
    if (result < 0 || read_cpus(file, slot, &location->cpus, err) < 0)
        return -1;
    return job_count_set(&file->job->bytes, location->cpus.numbers, err);
}

static void list_hosts(struct rankfile *file)
{
    const struct host_list *list = &file->job->entries;
    bool *seen = xcalloc(file->known->names.count, sizeof *seen);
    file->hosts = xcalloc(list->count, sizeof *file->hosts);
    for (size_t i = 0; i < list->count; i++) {
        size_t host = list->entries[i].host;
        if (!seen[host])
            file->hosts[file->nhosts++] = host;
        seen[host] = true;
    }
    free(seen);
}

int rankfile_read(struct job *job, struct host_names *known, const char *path, bool physical,
                  struct pin_error *err)
{
    struct rankfile file = {.job = job, .known = known, .physical = physical};
    list_hosts(&file);
    int result = lines_read(path, read_location, &file, err);
    free(file.hosts);
    if (result < 0)
        return -1;
    size_t rank = 0;
    while (rank < job->nlocations && job->locations[rank].host != NO_HOST)
        rank++;
    if (rank < MAX(job->nlocations, 1))
        return refuse(err, "%.200s has no line for rank %zu; add one, as in: rank %zu=HOST slot=0",
                      path, rank, rank);
    return 0;
}
