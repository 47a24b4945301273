/* Times placing a job against hwloc's loading of the same machine, turn and turn about. hwloc is
 * at its fastest here: it has no plugins, keeps no devices, and finds the file in the page cache.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "libpin/place/place.h"

enum { RUNS = 51 };

static void require(bool holds, const char *problem)
{
    if (holds)
        return;
    fprintf(stderr, "place_bench: %s\n", problem);
    exit(1);
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double time_load(const char *path, const struct pin_topo *topo)
{
    hwloc_topology_t hwloc;
    require(hwloc_topology_init(&hwloc) == 0, "out of memory");
    double start = now_ms();
    bool loaded = hwloc_topology_set_xml(hwloc, path) == 0 && hwloc_topology_load(hwloc) == 0;
    double elapsed = now_ms() - start;
    require(loaded && hwloc_bitmap_isequal(hwloc_topology_get_topology_cpuset(hwloc), topo->cpus),
            "hwloc did not load the same machine");
    hwloc_topology_destroy(hwloc);
    return elapsed;
}

static void check(const struct pin_placement *placement, const struct pin_topo *topo, size_t nranks)
{
    hwloc_bitmap_t unused = hwloc_bitmap_dup(topo->cpus);
    require(unused && placement->nranks == nranks, "ranks are missing");
    for (size_t r = 0; r < nranks; r++) {
        const struct pin_domain *domain = &placement->domains[r];
        require(!hwloc_bitmap_iszero(domain->cpus) && !hwloc_bitmap_iszero(domain->mems),
                "a rank has no CPU or no memory");
        require(
            hwloc_bitmap_isincluded(domain->cpus, nranks <= topo->nthreads ? unused : topo->cpus),
            "a rank has another's CPU, or one that does not exist");
        hwloc_bitmap_andnot(unused, unused, domain->cpus);
    }
    hwloc_bitmap_free(unused);
}

static double time_place(const struct pin_topo *topo, struct pin_group group)
{
    struct pin_request request = {.groups = &group, .ngroups = 1};
    struct pin_placement placement;
    struct pin_error err;
    double start = now_ms();
    require(pin_place(topo, NULL, &request, &placement, &err) == 0, err.text);
    double elapsed = now_ms() - start;
    check(&placement, topo, group.nranks);
    pin_placement_clear(&placement);
    return elapsed;
}

int main(int argc, char *argv[])
{
    long nranks = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    require(nranks > 0, "usage: place_bench TOPOLOGY.xml RANKS");
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    struct pin_error err;
    struct pin_topo *topo = pin_topo_load(argv[1], &err);
    require(topo, err.text);

    /* More ranks than cores can be asked for in two ways, which take different paths. */
    struct pin_group cores = {.nranks = (size_t)nranks}, threads = cores;
    threads.unit = PIN_UNIT_THREAD;
    json_object *loads = json_object_new_array(), *places = json_object_new_array();
    for (int run = 0; run < RUNS; run++) {
        pin_json_append(&loads, json_object_new_double(time_load(argv[1], topo)));
        double by_core = time_place(topo, cores), by_thread = time_place(topo, threads);
        pin_json_append(&places, json_object_new_double(MAX(by_core, by_thread)));
    }
    json_object *times = PIN_OBJECT({"load_ms", loads}, {"place_ms", places});
    require(times, "out of memory");
    puts(pin_json_line(times));
    json_object_put(times);
    pin_topo_free(topo);
    return 0;
}
