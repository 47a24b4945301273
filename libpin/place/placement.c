#include "libpin/place/placement.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int pin_placement_init(struct pin_placement *placement, size_t nranks, struct pin_error *err)
{
    *placement = (struct pin_placement){
        .domains = calloc(MAX(nranks, 1), sizeof *placement->domains),
        .cpus = hwloc_bitmap_alloc(),
        .gpus = hwloc_bitmap_alloc(),
    };
    bool whole = placement->domains && placement->cpus && placement->gpus;
    while (whole && placement->nranks < nranks) {
        struct pin_domain *domain = &placement->domains[placement->nranks++];
        domain->cpus = hwloc_bitmap_alloc();
        domain->mems = hwloc_bitmap_alloc();
        domain->gpus = hwloc_bitmap_alloc();
        whole = domain->cpus && domain->mems && domain->gpus;
    }
    if (whole)
        return 0;
    pin_placement_clear(placement);
    return pin_fail_memory(err);
}

static bool copy_domain(struct pin_domain *copy, const struct pin_domain *domain)
{
    copy->width = domain->width;
    return hwloc_bitmap_copy(copy->cpus, domain->cpus) == 0 &&
           hwloc_bitmap_copy(copy->mems, domain->mems) == 0 &&
           hwloc_bitmap_copy(copy->gpus, domain->gpus) == 0 &&
           (!domain->ports || (copy->ports = strdup(domain->ports)));
}

int pin_placement_copy(struct pin_placement *copy, const struct pin_placement *placement,
                       struct pin_error *err)
{
    if (pin_placement_init(copy, placement->nranks, err) < 0)
        return -1;
    struct pin_placement own = *copy;
    *copy = *placement;
    copy->domains = own.domains;
    copy->cpus = own.cpus;
    copy->gpus = own.gpus;
    bool whole = hwloc_bitmap_copy(copy->cpus, placement->cpus) == 0 &&
                 hwloc_bitmap_copy(copy->gpus, placement->gpus) == 0;
    for (size_t r = 0; whole && r < copy->nranks; r++)
        whole = copy_domain(&copy->domains[r], &placement->domains[r]);
    if (whole)
        return 0;
    pin_placement_clear(copy);
    return pin_fail_memory(err);
}

void pin_placement_warn(struct pin_placement *placement, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(placement->warning, sizeof placement->warning, format, args);
    va_end(args);
    pin_make_printable(placement->warning);
}

void pin_placement_clear(struct pin_placement *placement)
{
    for (size_t r = 0; r < placement->nranks; r++) {
        struct pin_domain *domain = &placement->domains[r];
        hwloc_bitmap_free(domain->cpus);
        hwloc_bitmap_free(domain->mems);
        hwloc_bitmap_free(domain->gpus);
        free(domain->ports);
    }
    free(placement->domains);
    hwloc_bitmap_free(placement->cpus);
    hwloc_bitmap_free(placement->gpus);
    *placement = (struct pin_placement){0};
}

static json_object *domain_to_json(const struct pin_domain *domain)
{
    bool has_gpus = domain->gpus && !hwloc_bitmap_iszero(domain->gpus);
    return PIN_OBJECT({"cpus", pin_json_set(domain->cpus)}, {"mems", pin_json_set(domain->mems)},
                      {"width", pin_json_int(domain->width)},
                      {has_gpus ? "gpus" : NULL, pin_json_set(domain->gpus)},
                      {domain->ports ? "ports" : NULL, pin_json_text(domain->ports)});
}

json_object *pin_placement_to_json(const struct pin_placement *placement)
{
    json_object *domains = json_object_new_array();
    for (size_t r = 0; r < placement->nranks; r++)
        pin_json_append(&domains, domain_to_json(&placement->domains[r]));
    return PIN_OBJECT({"domains", domains}, {"cpus", pin_json_set(placement->cpus)},
                      {"gpus", pin_json_set(placement->gpus)},
                      {"gpu_vendor", pin_json_text(pin_vendor_names[placement->gpu_vendor])},
                      {"crowded", pin_json_bool(placement->crowded)},
                      {"doubled", pin_json_bool(placement->doubled)},
                      {"warning", pin_json_text(placement->warning)});
}

static void read_domain(struct pin_domain *domain, json_object *json, struct pin_error *err)
{
    domain->cpus = pin_get_set(json, "cpus", err);
    domain->mems = pin_get_set(json, "mems", err);
    domain->gpus = pin_get_set(json, "gpus", err);
    domain->width = (size_t)pin_get_int(json, "width", PIN_MAX_CPUS, err);
    const char *ports = pin_get_text(json, "ports", err);
    domain->ports = *ports ? strdup(ports) : NULL;
    if (*ports && !domain->ports)
        pin_fail_memory(err);
}

int pin_placement_from_json(struct pin_placement *placement, json_object *json,
                            struct pin_error *err)
{
    struct pin_error fault = {0};
    size_t nranks = pin_get_length(json, "domains", &fault);
    *placement = (struct pin_placement){.domains = calloc(nranks + 1, sizeof *placement->domains)};
    if (!placement->domains)
        return pin_fail_memory(err);
    placement->nranks = nranks;
    placement->cpus = pin_get_set(json, "cpus", &fault);
    placement->gpus = pin_get_set(json, "gpus", &fault);
    placement->gpu_vendor = pin_get_choice(json, "gpu_vendor", pin_vendor_names, &fault);
    placement->crowded = pin_get_bool(json, "crowded", &fault);
    placement->doubled = pin_get_bool(json, "doubled", &fault);
    pin_placement_warn(placement, "%s", pin_get_text(json, "warning", &fault));
    for (size_t r = 0; r < placement->nranks && !fault.code; r++)
        read_domain(&placement->domains[r], pin_get_item(json, "domains", r), &fault);
    if (!fault.code)
        return 0;
    pin_placement_clear(placement);
    return pin_fail(err, fault.code, "%s", fault.text);
}
