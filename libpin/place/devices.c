#include "libpin/place/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum distance { BESIDE, SAME_PACKAGE, FAR, DISTANCES };

static enum distance from_core(const struct pin_topo *topo, size_t core,
                               const struct pin_device *device)
{
    struct pin_span near = device->near;
    const struct pin_span *spans = topo->cores[core].span;
    if (near.first >= near.end)
        return FAR;
    if (pin_span_holds(near, spans[PIN_LEVEL_CORE]) || pin_span_holds(spans[PIN_LEVEL_NUMA], near))
        return BESIDE;
    return pin_span_holds(spans[PIN_LEVEL_PACKAGE], near) ? SAME_PACKAGE : FAR;
}

static enum distance from_domain(const struct pin_topo *topo, const struct pin_domain *domain,
                                 const struct pin_device *device)
{
    enum distance least = FAR;
    PIN_FOREACH (cpu, domain->cpus) {
        enum distance distance = from_core(topo, (size_t)pin_topo_core_of(topo, cpu), device);
        if (distance == BESIDE)
            return BESIDE;
        least = MIN(least, distance);
    }
    return least;
}

static const struct pin_device *find_device(const struct pin_devices *devices, const char *name)
{
    for (size_t i = 0; i < devices->count; i++) {
        if (strcmp(devices->items[i].name.text, name) == 0)
            return &devices->items[i];
    }
    return NULL;
}

/* The GPU that the job's runtime gives this number, or NULL. Where the job does not tell, a node
 * with GPUs of several vendors offers those of the first. */
static const struct pin_device *gpu_numbered(const struct pin_topo *topo,
                                             const struct pin_request *request, size_t number)
{
    const struct pin_devices *gpus = &topo->gpus;
    if (!topo->pretend && request->gpus.count > 0)
        return number < request->gpus.count ? find_device(gpus, request->gpus.items[number].text)
                                            : NULL;
    return number < gpus->count && gpus->items[number].vendor == gpus->items[0].vendor
               ? &gpus->items[number]
               : NULL;
}

static bool is_listed(const struct pin_free_gpus *free_gpus, const struct pin_device *gpu)
{
    for (size_t i = 0; i < free_gpus->count; i++) {
        if (free_gpus->items[i].device == gpu)
            return true;
    }
    return false;
}

static void remove_gpu(struct pin_free_gpus *free_gpus, size_t index)
{
    memmove(&free_gpus->items[index], &free_gpus->items[index + 1],
            (--free_gpus->count - index) * sizeof free_gpus->items[0]);
}

/* Returns how many the request may not use. */
static size_t list_gpus(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                        const struct pin_request *request)
{
    size_t hidden = 0;
    for (unsigned card = 0, number = 0; number < PIN_MAX_DEVICES; card++) {
        const struct pin_device *gpu = gpu_numbered(topo, request, card);
        if (!gpu || is_listed(free_gpus, gpu)) {
            number++;
            continue;
        }
        hwloc_const_bitmap_t allowed = request->allowed_gpus[gpu->vendor];
        unsigned end = MIN(number + (request->counts_tiles ? gpu->tiles : 1), PIN_MAX_DEVICES);
        for (; number < end; number++) {
            if (allowed && !hwloc_bitmap_isset(allowed, number))
                hidden++;
            else
                free_gpus->items[free_gpus->count++] = (struct pin_free_gpu){gpu, number};
        }
    }
    return hidden;
}

int pin_free_gpus_init(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                       const struct pin_request *request, hwloc_const_bitmap_t taken,
                       struct pin_error *err)
{
    size_t wanted = pin_request_ngpus(request);
    free_gpus->count = 0;
    size_t hidden = wanted > 0 ? list_gpus(free_gpus, topo, request) : 0;
    if (wanted > free_gpus->count)
        return pin_fail(err, PIN_INVALID,
                        "the ranks need %zu GPU%s and this node has %zu%s; ask for fewer", wanted,
                        PIN_PLURAL(wanted), free_gpus->count,
                        hidden ? " within the inherited list of visible devices" : "");
    for (size_t i = free_gpus->count; taken && i-- > 0;) {
        if (hwloc_bitmap_isset(taken, (unsigned)(free_gpus->items[i].device - topo->gpus.items)))
            remove_gpu(free_gpus, i);
    }
    return 0;
}

size_t pin_free_gpus_distance(const struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                              size_t core, size_t count)
{
    size_t at[DISTANCES] = {0}, sum = 0;
    for (size_t i = 0; i < free_gpus->count; i++)
        at[from_core(topo, core, free_gpus->items[i].device)]++;
    for (enum distance distance = 0; distance < DISTANCES; distance++) {
        size_t some = MIN(count, at[distance]);
        sum += some * distance;
        count -= some;
    }
    return sum;
}

void pin_free_gpus_remove_nearest(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                                  size_t core, size_t count)
{
    for (enum distance distance = 0; distance < DISTANCES; distance++) {
        for (size_t i = 0; i < free_gpus->count && count > 0;) {
            if (from_core(topo, core, free_gpus->items[i].device) == distance) {
                remove_gpu(free_gpus, i);
                count--;
            } else {
                i++;
            }
        }
    }
}

static int give_gpus(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                     enum distance distance, size_t count, struct pin_domain *domain,
                     struct pin_placement *placement)
{
    for (size_t i = 0; i < free_gpus->count && (size_t)hwloc_bitmap_weight(domain->gpus) < count;) {
        struct pin_free_gpu gpu = free_gpus->items[i];
        if (from_domain(topo, domain, gpu.device) > distance) {
            i++;
            continue;
        }
        if (hwloc_bitmap_set(domain->gpus, gpu.number) < 0 ||
            hwloc_bitmap_set(placement->gpus, (unsigned)(gpu.device - topo->gpus.items)) < 0)
            return -1;
        placement->gpu_vendor = gpu.device->vendor;
        remove_gpu(free_gpus, i);
    }
    return 0;
}

int pin_place_gpus(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                   const struct pin_request *request, struct pin_placement *placement,
                   struct pin_error *err)
{
    size_t wanted = pin_request_ngpus(request);
    if (wanted > free_gpus->count)
        return pin_fail(err, PIN_FULL, "the job needs %zu GPU%s and this node has %zu free", wanted,
                        PIN_PLURAL(wanted), free_gpus->count);
    /* Every rank gets what is beside it before any rank reaches further. */
    for (enum distance distance = 0; wanted > 0 && distance < DISTANCES; distance++) {
        struct pin_domain *domain = placement->domains;
        for (size_t g = 0; g < request->ngroups; g++) {
            const struct pin_group *group = &request->groups[g];
            for (size_t i = 0; i < group->nranks; i++) {
                if (give_gpus(free_gpus, topo, distance, group->gpus, domain++, placement) < 0)
                    return pin_fail_memory(err);
            }
        }
    }
    return 0;
}

struct ports {
    const struct pin_device *items[PIN_MAX_DEVICES];
    size_t count;
};

static int choose_ports(const struct pin_topo *topo, const struct ports *ports,
                        struct pin_domain *domain)
{
    enum distance distances[PIN_MAX_DEVICES], least = FAR, most = BESIDE;
    for (size_t i = 0; i < ports->count; i++) {
        distances[i] = from_domain(topo, domain, ports->items[i]);
        least = MIN(least, distances[i]);
        most = MAX(most, distances[i]);
    }
    if (least >= most)
        return 0;
    size_t size = ports->count * sizeof(struct pin_device_name);
    char *end = domain->ports = malloc(size);
    if (!end)
        return -1;
    for (size_t i = 0; i < ports->count; i++) {
        if (distances[i] == least)
            end += sprintf(end, "%s%s", end > domain->ports ? "," : "", ports->items[i]->name.text);
    }
    return 0;
}

/* A pretend machine has its own ports, whatever the caller found. */
static struct ports usable_ports(const struct pin_topo *topo, const struct pin_request *request)
{
    struct ports ports = {.count = 0};
    if (topo->pretend) {
        for (size_t i = 0; i < MIN(topo->ports.count, PIN_MAX_DEVICES); i++) {
            if (topo->ports.items[i].active)
                ports.items[ports.count++] = &topo->ports.items[i];
        }
        return ports;
    }
    for (size_t i = 0; i < MIN(request->ports.count, PIN_MAX_DEVICES); i++) {
        const struct pin_device *port = find_device(&topo->ports, request->ports.items[i].text);
        if (port)
            ports.items[ports.count++] = port;
    }
    return ports;
}

int pin_place_ports(const struct pin_topo *topo, const struct pin_request *request,
                    struct pin_placement *placement, struct pin_error *err)
{
    struct ports ports = usable_ports(topo, request);
    for (size_t r = 0; ports.count > 1 && r < placement->nranks; r++) {
        if (choose_ports(topo, &ports, &placement->domains[r]) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}
