#include "libpin/topo/topo.h"

#include <stdlib.h>
#include <string.h>

#include "libpin/topo/read.h"

/* Kinds of core that are nearer in speed than this are the same cores with another turbo limit,
 * which is no reason to give up balance. */
enum { SAME_SPEED_PERCENT = 90 };

int pin_topo_thread_of(const struct pin_topo *topo, int cpu)
{
    return cpu >= 0 && hwloc_bitmap_isset(topo->cpus, (unsigned)cpu) ? topo->thread_of[cpu] : -1;
}

int pin_topo_core_of(const struct pin_topo *topo, int cpu)
{
    int thread = pin_topo_thread_of(topo, cpu);
    return thread < 0 ? -1 : (int)topo->threads[thread].core;
}

static hwloc_obj_t first_pu(const struct pin_topo *topo, size_t core)
{
    return hwloc_get_obj_by_type(topo->hwloc, HWLOC_OBJ_PU,
                                 (unsigned)topo->cores[core].first_thread);
}

static hwloc_obj_t ancestor(hwloc_obj_t object, hwloc_obj_type_t type)
{
    while (object && object->type != type)
        object = object->parent;
    return object;
}

/* The object that has the PU's memory or, if a cpuset hides that, the largest one without any. */
static hwloc_obj_t memory_parent(hwloc_obj_t pu)
{
    hwloc_obj_t object = pu;
    while (!object->memory_arity && object->parent) {
        if (hwloc_bitmap_iszero(object->nodeset) && !hwloc_bitmap_iszero(object->parent->nodeset))
            break;
        object = object->parent;
    }
    return object;
}

/* What the cores of one object of the level, and no neighbours of theirs, have in common. */
static hwloc_obj_t object_at(hwloc_obj_t pu, enum pin_level level)
{
    static const hwloc_obj_type_t types[PIN_LEVELS] = {
        [PIN_LEVEL_MACHINE] = HWLOC_OBJ_MACHINE, [PIN_LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE,
        [PIN_LEVEL_L3] = HWLOC_OBJ_L3CACHE,      [PIN_LEVEL_L2] = HWLOC_OBJ_L2CACHE,
        [PIN_LEVEL_L1] = HWLOC_OBJ_L1CACHE,      [PIN_LEVEL_CORE] = HWLOC_OBJ_CORE,
        [PIN_LEVEL_THREAD] = HWLOC_OBJ_CORE,
    };
    if (level == PIN_LEVEL_NUMA)
        return memory_parent(pu);
    hwloc_obj_t object = ancestor(pu, types[level]);
    if (object || level == PIN_LEVEL_PACKAGE)
        return object;
    if (level != PIN_LEVEL_L3)
        return pu;
    hwloc_obj_t package = ancestor(pu, HWLOC_OBJ_PACKAGE), numa = memory_parent(pu);
    return package && package->depth > numa->depth ? package : numa;
}

static int find_cores(struct pin_topo *topo)
{
    hwloc_obj_t previous = NULL;
    for (size_t t = 0; t < topo->nthreads; t++) {
        hwloc_obj_t pu = hwloc_get_obj_by_type(topo->hwloc, HWLOC_OBJ_PU, (unsigned)t);
        hwloc_obj_t object = object_at(pu, PIN_LEVEL_CORE);
        if (object != previous) {
            hwloc_obj_t package = ancestor(pu, HWLOC_OBJ_PACKAGE);
            topo->cores[topo->ncores++] = (struct pin_core){
                .cpus = hwloc_bitmap_alloc(),
                .package = package ? package->logical_index : 0,
                .first_thread = t,
            };
        }
        previous = object;
        struct pin_core *core = &topo->cores[topo->ncores - 1];
        if (!core->cpus || hwloc_bitmap_set(core->cpus, pu->os_index) < 0 ||
            hwloc_bitmap_set(topo->cpus, pu->os_index) < 0)
            return -1;
        core->end_thread = t + 1;
        topo->threads[t] = (struct pin_thread){pu->os_index, topo->ncores - 1};
        topo->thread_of[pu->os_index] = (int)t;
    }
    return hwloc_bitmap_andnot(topo->offline, hwloc_topology_get_complete_cpuset(topo->hwloc),
                               topo->cpus);
}

static void find_spans(struct pin_topo *topo, enum pin_level level)
{
    for (struct pin_span span = {0}; span.end < topo->ncores;) {
        span.first = span.end++;
        hwloc_obj_t object = object_at(first_pu(topo, span.first), level);
        while (span.end < topo->ncores && object_at(first_pu(topo, span.end), level) == object)
            span.end++;
        for (size_t c = span.first; c < span.end; c++)
            topo->cores[c].span[level] = span;
    }
}

#if HWLOC_API_VERSION >= 0x00020400
struct kind {
    const char *type;
    double speed;
};

static struct kind read_kind(const struct hwloc_info_s infos[], unsigned ninfos)
{
    struct kind kind = {.type = ""};
    for (unsigned i = 0; i < ninfos; i++) {
        if (strcmp(infos[i].name, "CoreType") == 0)
            kind.type = infos[i].value;
        if (strcmp(infos[i].name, "LinuxCapacity") == 0 ||
            (strcmp(infos[i].name, "FrequencyMaxMHz") == 0 && kind.speed == 0))
            kind.speed = strtod(infos[i].value, NULL);
    }
    return kind;
}

/* hwloc lists the kinds slowest first, if it could rank them. */
static int find_kinds(struct pin_topo *topo)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    if (!cpus)
        return -1;
    struct kind best = {0};
    unsigned slowness = 0;
    for (int k = hwloc_cpukinds_get_nr(topo->hwloc, 0) - 1; k >= 0; k--) {
        int efficiency;
        unsigned ninfos;
        struct hwloc_info_s *infos;
        if (hwloc_cpukinds_get_info(topo->hwloc, (unsigned)k, cpus, &efficiency, &ninfos, &infos,
                                    0) < 0 ||
            efficiency < 0)
            break;
        struct kind kind = read_kind(infos, ninfos);
        if (!best.type || strcmp(kind.type, best.type) != 0 ||
            kind.speed * 100 <= best.speed * SAME_SPEED_PERCENT) {
            slowness += best.type != NULL;
            best = kind;
        }
        for (size_t c = 0; c < topo->ncores; c++) {
            if (hwloc_bitmap_intersects(topo->cores[c].cpus, cpus))
                topo->cores[c].slowness = slowness;
        }
    }
    hwloc_bitmap_free(cpus);
    return 0;
}
#else
/* Before 2.4, hwloc takes all cores for alike. */
static int find_kinds(struct pin_topo *topo)
{
    (void)topo;
    return 0;
}
#endif

/* Of several nodes beside the same cores, the kernel allocates from the ordinary one, which has
 * the lowest number; high-bandwidth and expansion memory must be asked for. */
static hwloc_obj_t own_numa_node(const struct pin_topo *topo, size_t core)
{
    hwloc_obj_t numa_node = memory_parent(first_pu(topo, core))->memory_first_child;
    while (numa_node && numa_node->type != HWLOC_OBJ_NUMANODE)
        numa_node = numa_node->memory_first_child;
    return numa_node;
}

/* The row of the distance matrix for a node, or NULL. */
static const hwloc_uint64_t *distances_from(const struct pin_topo *topo, hwloc_obj_t numa_node)
{
    int row =
        topo->distances && numa_node ? hwloc_distances_obj_index(topo->distances, numa_node) : -1;
    return row < 0 ? NULL : &topo->distances->values[(unsigned)row * topo->distances->nbobjs];
}

static int find_nearest(const struct pin_topo *topo, size_t core, hwloc_const_bitmap_t among,
                        hwloc_bitmap_t nearest)
{
    const hwloc_uint64_t *distance = distances_from(topo, own_numa_node(topo, core));
    hwloc_uint64_t least = UINT64_MAX;
    for (unsigned i = 0; distance && i < topo->distances->nbobjs; i++) {
        unsigned numa_node = topo->distances->objs[i]->os_index;
        if (!hwloc_bitmap_isset(among, numa_node) || distance[i] > least)
            continue;
        if ((distance[i] < least ? hwloc_bitmap_only : hwloc_bitmap_set)(nearest, numa_node) < 0)
            return -1;
        least = distance[i];
    }
    for (hwloc_obj_t up = first_pu(topo, core); up && hwloc_bitmap_iszero(nearest);
         up = up->parent) {
        if (hwloc_bitmap_and(nearest, up->nodeset, among) < 0)
            return -1;
    }
    return 0;
}

int pin_topo_add_near_mems(const struct pin_topo *topo, size_t core, hwloc_const_bitmap_t among,
                           hwloc_bitmap_t mems)
{
    hwloc_obj_t own = own_numa_node(topo, core);
    if (own && hwloc_bitmap_isset(among, own->os_index))
        return hwloc_bitmap_set(mems, own->os_index);
    hwloc_bitmap_t nearest = hwloc_bitmap_alloc();
    bool failed =
        !nearest || find_nearest(topo, core, among, nearest) < 0 || pin_set_add(mems, nearest) < 0;
    hwloc_bitmap_free(nearest);
    return failed ? -1 : 0;
}

static int find_memory(struct pin_topo *topo)
{
    bool sizes_known = hwloc_get_root_obj(topo->hwloc)->total_memory > 0;
    hwloc_obj_t numa_node = hwloc_get_obj_by_type(topo->hwloc, HWLOC_OBJ_NUMANODE, 0);
    for (; numa_node; numa_node = numa_node->next_cousin) {
        if ((!sizes_known || numa_node->attr->numanode.local_memory > 0) &&
            hwloc_bitmap_set(topo->mems, numa_node->os_index) < 0)
            return -1;
    }
    unsigned count = 1;
    if (hwloc_distances_get_by_type(topo->hwloc, HWLOC_OBJ_NUMANODE, &count, &topo->distances,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) < 0)
        return -1;
    for (size_t c = 0; c < topo->ncores; c++) {
        numa_node = own_numa_node(topo, c);
        hwloc_obj_t up = first_pu(topo, c);
        while (up->parent && hwloc_bitmap_iszero(up->nodeset))
            up = up->parent;
        topo->cores[c].numa =
            numa_node ? numa_node->os_index : (unsigned)hwloc_bitmap_first(up->nodeset);
    }
    return 0;
}

static bool numbers_are_sane(hwloc_topology_t hwloc)
{
    hwloc_obj_t root = hwloc_get_root_obj(hwloc);
    hwloc_obj_t pu = hwloc_get_obj_by_type(hwloc, HWLOC_OBJ_PU, 0);
    for (; pu; pu = pu->next_cousin) {
        if (!hwloc_bitmap_isset(root->complete_cpuset, pu->os_index))
            return false;
    }
    return (unsigned)hwloc_bitmap_last(root->complete_cpuset) < PIN_MAX_CPUS &&
           (unsigned)hwloc_bitmap_last(root->complete_nodeset) < PIN_MAX_CPUS;
}

static int flatten(struct pin_topo *topo, struct pin_error *err)
{
    if (!numbers_are_sane(topo->hwloc))
        return pin_fail(err, PIN_INVALID,
                        "the topology's CPUs and NUMA nodes must have numbers below %d",
                        PIN_MAX_CPUS);
    int last_cpu = hwloc_bitmap_last(hwloc_topology_get_complete_cpuset(topo->hwloc));
    topo->nthreads = (size_t)hwloc_get_nbobjs_by_type(topo->hwloc, HWLOC_OBJ_PU);
    topo->threads = calloc(topo->nthreads, sizeof *topo->threads);
    topo->cores = calloc(topo->nthreads, sizeof *topo->cores);
    topo->thread_of = calloc((size_t)last_cpu + 1, sizeof *topo->thread_of);
    topo->cpus = hwloc_bitmap_alloc();
    topo->offline = hwloc_bitmap_alloc();
    topo->mems = hwloc_bitmap_alloc();
    if (!topo->threads || !topo->cores || !topo->thread_of || !topo->cpus || !topo->offline ||
        !topo->mems)
        return pin_fail_memory(err);
    if (find_cores(topo) < 0 || find_kinds(topo) < 0 || find_memory(topo) < 0)
        return pin_fail_memory(err);
    for (enum pin_level level = 0; level < PIN_LEVELS; level++)
        find_spans(topo, level);
    return 0;
}

struct pin_topo *pin_topo_load(const char *description, struct pin_error *err)
{
    struct pin_topo *topo = pin_calloc(1, sizeof *topo, err);
    if (!topo)
        return NULL;
    topo->pretend = description != NULL;
    /* A description's devices cost next to nothing, and it may not be there to read again. */
    topo->hwloc = pin_hwloc_read(description, topo->pretend, err);
    if (topo->hwloc && flatten(topo, err) == 0 &&
        (!topo->pretend || pin_topo_load_devices(topo, err) == 0))
        return topo;
    pin_topo_free(topo);
    return NULL;
}

void pin_topo_free(struct pin_topo *topo)
{
    if (!topo)
        return;
    for (size_t c = 0; c < topo->ncores; c++)
        hwloc_bitmap_free(topo->cores[c].cpus);
    free(topo->cores);
    free(topo->threads);
    free(topo->thread_of);
    free(topo->gpus.items);
    free(topo->ports.items);
    hwloc_bitmap_free(topo->cpus);
    hwloc_bitmap_free(topo->offline);
    hwloc_bitmap_free(topo->mems);
    if (topo->distances)
        hwloc_distances_release(topo->hwloc, topo->distances);
    if (topo->hwloc)
        hwloc_topology_destroy(topo->hwloc);
    free(topo);
}

size_t pin_topo_count_cores(const struct pin_topo *topo, hwloc_const_bitmap_t cpus)
{
    size_t count = 0;
    for (size_t core = 0; core < topo->ncores; core++)
        count += hwloc_bitmap_intersects(cpus, topo->cores[core].cpus) != 0;
    return count;
}
