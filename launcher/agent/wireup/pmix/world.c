/* Telling the server about this world: its hosts, its programs and its ranks. */
#include <stdlib.h>

#include "launcher/agent/setup/apps.h"
#include "launcher/agent/setup/topology.h"
#include "launcher/agent/wireup/pmix/server.h"

/* It owns its texts and the lists within it. */
struct list {
    pmix_info_t *info;
    size_t count;
};

static void add(struct list *list, pmix_info_t info)
{
    list->info = xgrow(list->info, list->count, sizeof *list->info);
    list->info[list->count++] = info;
}

/* These two take over their last argument. A NULL text is left out. */
#define ADD_TEXT(list, key, text) add_text(list, (pmix_info_t)INFO_TEXT(key, text))
#define ADD_LIST(list, key, inner) \
    add(list, (pmix_info_t)INFO(key, PMIX_DATA_ARRAY, darray, array_of(inner)))

#define ADD_NUMBER(list, key, number) add(list, (pmix_info_t)INFO_NUMBER(key, number))
#define ADD_RANK(list, key, number) \
    add(list, (pmix_info_t)INFO(key, PMIX_PROC_RANK, rank, (pmix_rank_t)(number)))
#define ADD_SHORT(list, key, number) \
    add(list, (pmix_info_t)INFO(key, PMIX_UINT16, uint16, (uint16_t)(number)))

static void add_text(struct list *list, pmix_info_t info)
{
    if (info.value.data.string)
        add(list, info);
}

static pmix_data_array_t *array_of(struct list list)
{
    pmix_data_array_t *array = xcalloc(1, sizeof *array);
    /* An entry takes half a kilobyte, and there is a list for every rank. */
    *array = (pmix_data_array_t){PMIX_INFO, list.count,
                                 must(realloc(list.info, list.count * sizeof *list.info))};
    return array;
}

static void free_info(pmix_info_t info[], size_t count) /* NOLINT(misc-no-recursion) */
{
    for (size_t i = 0; i < count; i++) {
        const pmix_value_t *value = &info[i].value;
        if (value->type == PMIX_STRING)
            free(value->data.string);
        if (value->type == PMIX_DATA_ARRAY) {
            free_info(value->data.darray->array, value->data.darray->size);
            free(value->data.darray);
        }
    }
    free(info);
}

/* The hosts as "a,b", and their ranks as "0,1;2,3". */
static void describe_hosts(struct list *job, const struct layout *layout)
{
    struct evbuffer *hosts = must(evbuffer_new()), *ranks = must(evbuffer_new());
    size_t nhosts = layout->names.count;
    struct evbuffer **lists = xcalloc(nhosts, sizeof *lists);
    for (size_t rank = 0; rank < layout->size; rank++) {
        struct evbuffer **list = &lists[layout_run_of(layout, rank)->node_id];
        if (*list)
            evbuffer_add(*list, ",", 1);
        else
            *list = must(evbuffer_new());
        evbuffer_add_printf(*list, "%zu", rank);
    }
    for (size_t i = 0; i < nhosts; i++) {
        evbuffer_add_printf(hosts, "%s%c", layout->names.items[i], i + 1 < nhosts ? ',' : '\0');
        evbuffer_add_buffer(ranks, lists[i]);
        evbuffer_add(ranks, i + 1 < nhosts ? ";" : "", 1);
        evbuffer_free(lists[i]);
    }
    ADD_TEXT(job, PMIX_NODE_MAP, xstrdup(buffer_bytes(hosts)));
    ADD_TEXT(job, PMIX_PROC_MAP, xstrdup(buffer_bytes(ranks)));
    evbuffer_free(hosts);
    evbuffer_free(ranks);
    free(lists);
}

static void describe_job(struct list *job)
{
    const struct pmix_config *config = &server.config;
    const char *xml = config->part->provides_topology ? topology_xml() : NULL;
    ADD_TEXT(job, PMIX_JOBID, xstrdup(server_own_proc(0).nspace));
    ADD_NUMBER(job, PMIX_JOB_SIZE, config->layout->size);
    ADD_NUMBER(job, PMIX_UNIV_SIZE, config->layout->world_info.universe);
    ADD_NUMBER(job, PMIX_MAX_PROCS, config->layout->size);
    ADD_NUMBER(job, PMIX_NODE_SIZE, config->part->nranks);
    ADD_RANK(job, PMIX_NPROC_OFFSET, 0);
    ADD_TEXT(job, PMIX_TMPDIR, xstrdup(config->folder));
    ADD_TEXT(job, PMIX_NSDIR, xstrdup(config->folder));
    add(job, (pmix_info_t)INFO_TRUE(PMIX_TDIR_RMCLEAN));
    ADD_TEXT(job, PMIX_HWLOC_XML_V2, xml ? xstrdup(xml) : NULL);
    /* Only its first number is read. Without it, Open MPI 4.0.2 with CUDA hangs in MPI_Init. */
    ADD_TEXT(job, PMIX_TOPOLOGY_SIGNATURE,
             xformat("%dN", hwloc_get_nbobjs_by_type(topology_of_host(), HWLOC_OBJ_NUMANODE)));
}

static void describe_apps(struct list *job, const struct apps *apps)
{
    const struct segment *segments = server.config.part->jobspec->job.segments;
    ADD_NUMBER(job, PMIX_JOB_NUM_APPS, apps->count);
    ADD_TEXT(job, "OMPI_APP_SIZES", apps_list(apps, apps->sizes));
    ADD_TEXT(job, "OMPI_FIRST_RANKS", apps_list(apps, apps->first_ranks));
    for (size_t i = 0; i < apps->count; i++) {
        struct list app = {0};
        ADD_NUMBER(&app, PMIX_APPNUM, i);
        ADD_NUMBER(&app, PMIX_APP_SIZE, apps->sizes[i]);
        ADD_RANK(&app, PMIX_APPLDR, apps->first_ranks[i]);
        ADD_TEXT(&app, PMIX_APP_ARGV, apps_command_line(&segments[i], 0));
        ADD_TEXT(&app, PMIX_WDIR, xstrdup(segments[i].directory));
        ADD_LIST(job, PMIX_APP_INFO_ARRAY, app);
    }
}

/* By these Open MPI knows that it is bound, what it shares with others, and which card is near. */
static void describe_binding(struct list *proc, hwloc_bitmap_t cpus)
{
    char *list = NULL, *locality = NULL;
    hwloc_bitmap_list_asprintf(&list, cpus);
    server.library.PMIx_server_generate_locality_string(&(pmix_cpuset_t){(char *)"hwloc", cpus},
                                                        &locality);
    ADD_TEXT(proc, PMIX_CPUSET, list);
    ADD_TEXT(proc, PMIX_LOCALITY_STRING, locality);
}

/* Every host is told of every rank, so it is told little of those on others. */
static struct list describe_rank(const struct apps *apps, size_t rank, size_t local_rank)
{
    const struct pmix_config *config = &server.config;
    const struct run *run = layout_run_of(config->layout, rank);
    struct list proc = {0};
    ADD_RANK(&proc, PMIX_RANK, rank);
    ADD_NUMBER(&proc, PMIX_APPNUM, run->segment);
    ADD_NUMBER(&proc, PMIX_NODEID, run->node_id);
    ADD_TEXT(&proc, PMIX_HOSTNAME, xstrdup(config->layout->names.items[run->node_id]));
    ADD_SHORT(&proc, PMIX_LOCAL_RANK, local_rank);
    ADD_SHORT(&proc, PMIX_NODE_RANK, local_rank);
    if (run->node_id != config->node_id)
        return proc;
    ADD_RANK(&proc, PMIX_GLOBAL_RANK, rank);
    ADD_RANK(&proc, PMIX_APP_RANK, rank - apps->first_ranks[run->segment]);
    if (config->placement)
        describe_binding(&proc, config->placement->domains[local_rank].cpus);
    return proc;
}

pmix_status_t world_register(void)
{
    const struct pmix_config *config = &server.config;
    const struct layout *layout = config->layout;
    struct apps apps = apps_count(layout, config->part->jobspec->job.nsegments);
    struct list job = {0};
    describe_hosts(&job, layout);
    describe_job(&job);
    describe_apps(&job, &apps);
    size_t *seen = xcalloc(layout->names.count, sizeof *seen);
    for (size_t rank = 0; rank < layout->size; rank++) {
        size_t local_rank = seen[layout_run_of(layout, rank)->node_id]++;
        ADD_LIST(&job, PMIX_PROC_INFO_ARRAY, describe_rank(&apps, rank, local_rank));
    }
    pmix_status_t status = server.library.PMIx_server_register_nspace(
        server_own_proc(0).nspace, (int)config->part->nranks, job.info, job.count, NULL, NULL);
    free(seen);
    free_info(job.info, job.count);
    apps_clear(&apps);
    return status;
}
