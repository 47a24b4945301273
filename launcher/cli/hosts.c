#include "launcher/cli/hosts.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/batch/batch.h"
#include "launcher/cli/library.h"
#include "launcher/cli/rankfile.h"

/* A host file, with each host's entries summed up for selecting from it. */
struct hostfile {
    const char *path;
    struct host_list list;
    struct host_entry *totals; /* by host; here `host` counts the entries */
    size_t ntotals;
};

static void hostfile_clear(struct hostfile *hostfile)
{
    host_list_clear(&hostfile->list);
    free(hostfile->totals);
    *hostfile = (struct hostfile){0};
}

/* Does nothing if this is the file that was read last, which may have been a pipe. */
static int hostfile_load(struct hostfile *hostfile, struct parser *p, const char *path)
{
    if (hostfile->path && strcmp(hostfile->path, path) == 0)
        return 0;
    hostfile_clear(hostfile);
    hostfile->path = path;
    if (host_list_read_file(&hostfile->list, &p->known, path, p->err) < 0)
        return -1;
    hostfile->ntotals = p->known.names.count;
    hostfile->totals = xcalloc(hostfile->ntotals, sizeof *hostfile->totals);
    for (size_t i = 0; i < hostfile->list.count; i++) {
        const struct host_entry *entry = &hostfile->list.entries[i];
        struct host_entry *total = &hostfile->totals[entry->host];
        total->slots = total->host++ ? MAX(total->slots, 1) + MAX(entry->slots, 1) : entry->slots;
        total->max_slots += entry->max_slots;
    }
    return 0;
}

static void copy_list(struct host_list *list, const struct host_list *from)
{
    for (size_t i = 0; i < from->count; i++)
        host_list_append(list, from->entries[i]);
}

static bool has_repeats(const struct host_list *list)
{
    hwloc_bitmap_t seen = must(hwloc_bitmap_alloc());
    for (size_t i = 0; i < list->count; i++)
        hwloc_bitmap_set(seen, (unsigned)list->entries[i].host);
    bool repeats = (size_t)hwloc_bitmap_weight(seen) < list->count;
    hwloc_bitmap_free(seen);
    return repeats;
}

/* The listed hosts keep the file's counts, unless the list has its own or counts by repeating. */
static int select_from(struct host_list *list, const struct hostfile *hostfile,
                       const struct parser *p)
{
    bool repeats = has_repeats(list);
    for (size_t i = 0; i < list->count; i++) {
        struct host_entry *entry = &list->entries[i];
        if (entry->host >= hostfile->ntotals || !hostfile->totals[entry->host].host)
            return refuse(p->err, "host %s is not in %.200s; add it there, or drop the host file",
                          p->known.names.items[entry->host], hostfile->path);
        if (!entry->slots && !repeats)
            entry->slots = hostfile->totals[entry->host].slots;
        if (!repeats)
            entry->max_slots = hostfile->totals[entry->host].max_slots;
    }
    return 0;
}

static void note_rank_per_core(struct host_list *list, const struct parser *p)
{
    bool uncounted = false;
    for (size_t i = 0; i < list->count; i++)
        uncounted |= !list->entries[i].slots;
    list->rank_per_core = library_fills_hosts(p) && uncounted && !has_repeats(list);
}

static int make_list(struct host_list *list, const struct host_list *listed, const char *file,
                     struct hostfile *hostfile, struct parser *p)
{
    if (file && hostfile_load(hostfile, p, file) < 0)
        return -1;
    copy_list(list, listed->count ? listed : &hostfile->list);
    if (file && listed->count && select_from(list, hostfile, p) < 0)
        return -1;
    note_rank_per_core(list, p);
    return 0;
}

/* These two leave the list empty if there are no such hosts. */

static int take_batch_hosts(struct host_list *list, struct parser *p)
{
    /* A launch inside a rank divides that rank's cores, which are on this host. */
    if (p->in_rank || p->ignores_batch_hosts)
        return 0;
    return batch_read_hosts(list, &p->known, &p->layers[LAYER_INHERITED], p->err);
}

static int take_default_hosts(struct host_list *list, struct parser *p)
{
    const struct default_hosts *hosts = &p->default_hosts;
    int (*read_file)(struct host_list *, struct host_names *, const char *, struct pin_error *) =
        hosts->may_be_empty ? host_list_read_any : host_list_read_file;
    if ((hosts->list && host_list_read(list, &p->known, hosts->list, p->err) < 0) ||
        (hosts->file && read_file(list, &p->known, hosts->file, p->err) < 0))
        return -1;
    note_rank_per_core(list, p);
    return 0;
}

static int take_this_host(struct host_list *list, struct parser *p)
{
    char here[256];
    pin_host_name(here, sizeof here);
    if (host_list_add(list, &p->known, host_name_is_valid(here) ? here : "localhost",
                      (struct host_entry){0}, p->err) < 0)
        return -1;
    note_rank_per_core(list, p);
    return 0;
}

static int make_job_list(struct parser *p, const struct host_choice *choice,
                         struct hostfile *hostfile)
{
    struct host_list *list = &p->job->entries;
    bool batch_first = p->default_hosts.batch_first;
    if (choice->file || choice->listed.count)
        return make_list(list, &choice->listed, choice->file, hostfile, p);
    if (batch_first && take_batch_hosts(list, p) < 0)
        return -1;
    if (!list->count && take_default_hosts(list, p) < 0)
        return -1;
    if (!list->count && !batch_first && take_batch_hosts(list, p) < 0)
        return -1;
    return list->count ? 0 : take_this_host(list, p);
}

/* The first segment's host file is the whole job's. So is its list, if no other has one. */
static void promote_first(struct host_choice *common, struct host_choice own[], size_t count)
{
    if (!common->file) {
        common->file = own[0].file;
        own[0].file = NULL;
    }
    for (size_t i = 1; i < count; i++) {
        if (own[i].listed.count)
            return;
    }
    if (!common->listed.count && !own[0].file) {
        common->listed = own[0].listed;
        own[0].listed = (struct host_list){0};
    }
}

/* `own` has a choice for each segment, and then the job's. */
static int make_lists(struct parser *p, struct host_choice own[])
{
    struct job *job = p->job;
    struct host_choice *common = &own[job->nsegments];
    struct hostfile hostfile = {0};
    bool job_list_used = p->rankfile;
    int result = 0;
    promote_first(common, own, job->nsegments);
    for (size_t i = 0, total = 0; i < job->nsegments && result == 0; i++) {
        if (own[i].file || own[i].listed.count)
            result = make_list(&job->segments[i].hosts, &own[i].listed, own[i].file ?: common->file,
                               &hostfile, p);
        else
            job_list_used = true;
        if ((total += job->segments[i].hosts.count) > JOB_MAX_RANKS)
            result = host_list_refuse_size(p->err);
    }
    if (result == 0 && job_list_used)
        result = make_job_list(p, common, &hostfile);
    hostfile_clear(&hostfile);
    return result;
}

static int read_lists(struct parser *p, const struct command *command)
{
    size_t count = command->nsegments;
    struct host_choice *choices = xcalloc(count + 1, sizeof *choices);
    int result = 0;
    for (size_t i = 0, total = 0; i <= count && result == 0; i++) {
        p->choice = &choices[i];
        result = command_apply(i < count ? &command->segments[i].options : &command->common,
                               SCOPE(FOR_HOSTS), false, p);
        if ((total += choices[i].listed.count) > JOB_MAX_RANKS)
            result = host_list_refuse_size(p->err);
    }
    if (result == 0)
        result = make_lists(p, choices);
    for (size_t i = 0; i <= count; i++)
        host_list_clear(&choices[i].listed);
    free(choices);
    p->choice = NULL;
    return result;
}

/* Each segment's list, and then the job's. */
static struct host_list *nth_list(struct job *job, size_t index)
{
    return index < job->nsegments ? &job->segments[index].hosts : &job->entries;
}

static int remove_this_host(struct parser *p)
{
    for (size_t i = 0; i <= p->job->nsegments; i++) {
        struct host_list *list = nth_list(p->job, i);
        size_t kept = 0;
        for (size_t n = 0; n < list->count; n++) {
            if (!host_is_here(p->known.names.items[list->entries[n].host]))
                list->entries[kept++] = list->entries[n];
        }
        if (list->count && !kept)
            return refuse(p->err, "-nolocal leaves no host to run on; name others with -hosts");
        list->count = kept;
    }
    return 0;
}

/* Makes job->hosts of the hosts that are in use, so that no other is ever contacted. */
struct renumbering {
    struct parser *p;
    size_t *numbers; /* in job->hosts, counted from 1, of each known host */
    const size_t *batch_cpus;
};

static void renumber(const struct renumbering *map, size_t *host)
{
    struct job *job = map->p->job;
    if (!map->numbers[*host]) {
        if (map->batch_cpus)
            job->batch_cpus[job->hosts.count] = map->batch_cpus[*host];
        strings_add(&job->hosts, map->p->known.names.items[*host]);
        map->numbers[*host] = job->hosts.count;
    }
    *host = map->numbers[*host] - 1;
}

static void keep_used_hosts(struct parser *p, const size_t *batch_cpus)
{
    struct job *job = p->job;
    struct renumbering map = {p, xcalloc(p->known.names.count, sizeof *map.numbers), batch_cpus};
    if (batch_cpus)
        job->batch_cpus = xcalloc(p->known.names.count, sizeof *job->batch_cpus);
    for (size_t rank = 0; rank < job->nlocations; rank++)
        renumber(&map, &job->locations[rank].host);
    for (size_t i = 0; i <= job->nsegments; i++) {
        struct host_list *list = nth_list(job, i);
        if (job->nlocations)
            host_list_clear(list);
        for (size_t n = 0; n < list->count; n++)
            renumber(&map, &list->entries[n].host);
    }
    free(map.numbers);
}

/* Whether the ranks take the first of the job's slots, and leave the others to other launches. */
static bool leaves_slots(const struct job *job, size_t *cpus_per_slot)
{
    size_t nranks = 0, nslots = 0, *slots = xcalloc(job->hosts.count, sizeof *slots);
    bool filling = true;
    for (size_t i = 0; i < job->nsegments; i++) {
        const struct segment *segment = &job->segments[i];
        nranks += segment->group.nranks;
        filling &= segment->group.nranks > 1 && !segment->hosts.count &&
                   !segment->distribution.quota && segment->distribution.order == DIST_FILLING;
    }
    for (size_t i = 0; i < job->entries.count; i++)
        slots[job->entries.entries[i].host] += MAX(job->entries.entries[i].slots, 1);
    *cpus_per_slot = SIZE_MAX;
    for (size_t host = 0; filling && host < job->hosts.count; host++) {
        nslots += slots[host];
        *cpus_per_slot = MIN(*cpus_per_slot, MAX(job->batch_cpus[host] / MAX(slots[host], 1), 1));
    }
    free(slots);
    return filling && nranks < nslots;
}

/* Whether no host has to divide its CPUs between ranks. */
static bool has_one_rank_per_host(const struct job *job)
{
    const struct segment *segment = job->segments;
    size_t slots = 0;
    for (size_t i = 0; i < job->entries.count; i++)
        slots += MAX(job->entries.entries[i].slots, 1);
    if (job->nsegments > 1 || segment->group.nranks > job->hosts.count)
        return false;
    return segment->group.nranks == 1 ||
           (segment->distribution.quota ?: slots / job->hosts.count) == 1;
}

/* In place of the batch system's OMP_NUM_THREADS, each rank gets a part of the job's CPUs.
 * Without the variable, OpenMP starts a thread for each of a rank's CPUs. */
static void replace_threads(struct job *job, size_t default_threads, const struct strings *env)
{
    size_t cpus_per_slot;
    bool by_slot = leaves_slots(job, &cpus_per_slot), asked = false;
    if (!job->sweep.values)
        job->slot_widths = batch_slot_widths(&job->hosts, env, &asked);
    for (size_t i = 0; i < job->nsegments; i++) {
        struct segment *segment = &job->segments[i];
        struct pin_group *group = &segment->group;
        if (env_get(&segment->settings, "OMP_NUM_THREADS"))
            continue;
        bool has_width_from_it = group->width == default_threads &&
                                 (group->width_is_guess || group->unit == PIN_UNIT_THREAD_AS_CORE);
        if (!has_width_from_it || by_slot || job->slot_widths || job->sweep.values ||
            !has_one_rank_per_host(job))
            env_unset(&segment->inherited, "OMP_NUM_THREADS");
        if (!has_width_from_it)
            continue;
        group->width = by_slot ? cpus_per_slot : 0;
        group->width_is_guess = true;
        segment->divides_batch_cpus = !by_slot && !asked;
        segment->takes_slot_widths = job->slot_widths;
    }
}

/* Finding them may take a call to the batch system, so it is only done where they matter. */
static int read_batch_cpus(struct parser *p, bool has_default_threads, size_t **cpus)
{
    const struct strings *env = &p->layers[LAYER_INHERITED];
    bool divides = has_default_threads, is_wide = false, may_grow = false;
    for (size_t i = 0; i < p->job->nsegments; i++) {
        const struct segment *segment = &p->job->segments[i];
        divides |= segment->divides_batch_cpus;
        is_wide |= segment->group.width > 1;
        may_grow |= p->is_link && segment->group.width == 0 && segment->group.width_is_guess;
    }
    if (p->in_rank || p->ignores_batch_hosts || !(divides || is_wide || may_grow))
        return 0;
    if (is_wide && !divides && batch_is_exclusive(env))
        return 0;
    int result = batch_read_cpus(cpus, &p->known, env, p->err);
    return divides ? result : 0; /* with typed hosts, a bad node file is no error */
}

int hosts_resolve(struct parser *p, const struct command *command)
{
    struct job *job = p->job;
    const struct strings *env = &p->layers[LAYER_INHERITED];
    size_t *batch_cpus = NULL;
    if (p->needs_batch_hosts && !batch_mca_components(env))
        return refuse(p->err, "orte_allocation_required is set, and this is no batch job; submit "
                              "one, or add --mca orte_allocation_required 0");
    if (read_lists(p, command) < 0 || (p->skip_this_host && remove_this_host(p) < 0))
        return -1;
    if (p->rankfile && rankfile_read(job, &p->known, p->rankfile, p->rankfile_physical, p->err) < 0)
        return -1;
    size_t default_threads = p->in_rank || job->floating ? 0 : batch_default_threads(env);
    if (read_batch_cpus(p, default_threads > 0, &batch_cpus) < 0)
        return -1;
    keep_used_hosts(p, batch_cpus);
    free(batch_cpus);
    if (default_threads && job->batch_cpus)
        replace_threads(job, default_threads, env);
    if (batch_lacks_host(&job->hosts, env))
        job->starter = START_SHELL;
    for (size_t i = 0; i < job->nsegments; i++) {
        struct segment *segment = &job->segments[i];
        if (job->nlocations || (job->batch_cpus && segment->divides_batch_cpus))
            segment->width_unasked = false;
    }
    return 0;
}
