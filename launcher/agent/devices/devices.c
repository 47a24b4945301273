#include "launcher/agent/devices/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/devices/inventory.h"
#include "launcher/util/loop.h"
#include "launcher/util/value.h"

/* GPU numbers in the order in which a runtime is told to show them. */
struct selection {
    unsigned numbers[PIN_MAX_DEVICES];
    size_t count;
};

static const char *next_item(const char *item)
{
    const char *comma = strchr(item, ',');
    return comma ? comma + 1 : NULL;
}

/* The value of the first of these variables that is set, or NULL. */
static const char *first_set(const struct strings *env, const char *const names[], size_t count)
{
    const char *value = NULL;
    for (size_t i = 0; !value && i < count; i++)
        value = env_get(env, names[i]);
    return value;
}

static bool admits_infiniband(const char *transports)
{
    static const char *const prefixes[] = {"all", "ib", "rc", "dc", "ud"};
    bool excludes = *transports == '^';
    for (const char *item = transports + excludes; item; item = next_item(item)) {
        for (size_t i = 0; i < PIN_COUNT(prefixes); i++) {
            if (strncmp(item, prefixes[i], strlen(prefixes[i])) == 0)
                return !excludes;
        }
    }
    return excludes;
}

/* Naming a card to UCX would leave it no interface for TCP. */
bool devices_cards_are_chosen(const struct strings *env)
{
    static const char *const card_lists[] = {
        "UCX_NET_DEVICES", "OMPI_MCA_btl_openib_if_include", "OMPI_MCA_btl_openib_if_exclude",
        "OMPI_MCA_btl_openib_ipaddr_include", "OMPI_MCA_btl_openib_ipaddr_exclude"};
    if (first_set(env, card_lists, PIN_COUNT(card_lists)))
        return true;
    return !admits_infiniband(env_get(env, "UCX_TLS") ?: "all");
}

/* An item is a number, Intel's number.tile, or the start of a UUID. Returns -1 for no GPU. */
static long number_of(const char *item, const struct gpu_inventory *gpus)
{
    item += strspn(item, " ");
    size_t length = strcspn(item, ", ");
    bool is_uuid = gpus && length > strlen("GPU-") && after_prefix(item, "GPU-");
    for (size_t g = 0; is_uuid && g < gpus->count; g++) {
        if (strncasecmp(gpus->items[g].uuid, item, length) == 0)
            return (long)g;
    }
    char *end;
    long number = strtol(item, &end, 10);
    if (end == item || !strchr(",. ", *end))
        return -1;
    return number < PIN_MAX_DEVICES ? number : -1;
}

/* Like the runtimes, this stops at the first item that is no GPU. */
static struct selection read_selection(const char *list, const struct gpu_inventory *gpus)
{
    struct selection selection = {0};
    for (const char *item = list; item && selection.count < PIN_MAX_DEVICES;
         item = next_item(item)) {
        long number = number_of(item, gpus);
        if (number < 0)
            break;
        selection.numbers[selection.count++] = (unsigned)number;
    }
    return selection;
}

/* `inner`, unless it is NULL, picks by position from what `outer` shows. NULL is every GPU. */
static hwloc_bitmap_t visible_gpus(const char *outer, const char *inner,
                                   const struct gpu_inventory *gpus)
{
    const char *list = outer ?: inner;
    if (!list)
        return NULL;
    struct selection shown = read_selection(list, gpus);
    hwloc_bitmap_t visible = must(hwloc_bitmap_alloc());
    /* Batch systems set both to the same numbers, and mean them once. */
    if (!inner || strcmp(list, inner) == 0) {
        for (size_t i = 0; i < shown.count; i++)
            hwloc_bitmap_set(visible, shown.numbers[i]);
        return visible;
    }
    struct selection picked = read_selection(inner, NULL);
    for (size_t i = 0; i < picked.count && picked.numbers[i] < shown.count; i++)
        hwloc_bitmap_set(visible, shown.numbers[picked.numbers[i]]);
    return visible;
}

/* Of these, HIP reads the first that is set. They count within ROCR_VISIBLE_DEVICES. */
static const char *const hip_lists[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                                        "GPU_DEVICE_ORDINAL"};

static const char *intel_mask(const struct strings *env)
{
    const char *mask = env_get(env, "ZE_AFFINITY_MASK");
    return mask && *mask ? mask : NULL;
}

static void describe_gpus(const char *root, struct pin_request *request, const struct strings *env)
{
    struct gpu_inventory *gpus = xcalloc(1, sizeof *gpus);
    inventory_gpus(root, gpus);
    request->gpus.items = xcalloc(gpus->count, sizeof *request->gpus.items);
    for (size_t g = 0; g < gpus->count; g++)
        request->gpus.items[request->gpus.count++] = gpus->items[g].address;

    hwloc_bitmap_t *allowed = request->allowed_gpus;
    allowed[PIN_VENDOR_NVIDIA] = visible_gpus(env_get(env, "CUDA_VISIBLE_DEVICES"), NULL, gpus);
    allowed[PIN_VENDOR_AMD] = visible_gpus(env_get(env, "ROCR_VISIBLE_DEVICES"),
                                           first_set(env, hip_lists, PIN_COUNT(hip_lists)), gpus);
    allowed[PIN_VENDOR_INTEL] = visible_gpus(intel_mask(env), NULL, NULL);
    for (size_t v = 0; v < PIN_VENDORS; v++) {
        if (gpus->count == 0 && gpus->withheld[v]) {
            hwloc_bitmap_free(allowed[v]);
            allowed[v] = must(hwloc_bitmap_alloc());
        }
    }
    free(gpus);
}

void devices_describe_under(const char *root, struct pin_request *request,
                            const struct strings *env)
{
    if (pin_request_ngpus(request) > 0)
        describe_gpus(root, request, env);
    if (!devices_cards_are_chosen(env))
        inventory_ports(root, &request->ports);
}

void devices_describe(struct pin_request *request, const struct strings *env)
{
    devices_describe_under("", request, env);
}

/* The runtimes know no ranges. Items of `tiles`, unless it is NULL, stand in for their GPU. */
static void set_list(struct strings *env, const char *name, hwloc_const_bitmap_t gpus,
                     const char *tiles)
{
    struct evbuffer *list = must(evbuffer_new());
    PIN_FOREACH (gpu, gpus) {
        char number[16];
        snprintf(number, sizeof number, "%d", gpu);
        for (const char *item = tiles ?: number; item; item = next_item(item)) {
            if (number_of(item, NULL) == gpu)
                evbuffer_add_printf(list, ",%.*s", (int)strcspn(item, ","), item);
        }
    }
    evbuffer_drain(list, 1); /* the first comma */
    env_set(env, name, "%.*s", (int)evbuffer_get_length(list), buffer_bytes(list));
    evbuffer_free(list);
}

static void export_gpus(struct strings *env, enum pin_vendor vendor, hwloc_const_bitmap_t gpus)
{
    if (vendor == PIN_VENDOR_NVIDIA) {
        env_set(env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID"); /* the default is fastest first */
        set_list(env, "CUDA_VISIBLE_DEVICES", gpus, NULL);
    } else if (vendor == PIN_VENDOR_AMD) {
        for (size_t i = 0; i < PIN_COUNT(hip_lists); i++)
            env_unset(env, hip_lists[i]);
        set_list(env, "ROCR_VISIBLE_DEVICES", gpus, NULL);
    } else {
        /* Count whole cards in PCI order, unless that would move an inherited mask. */
        if (!intel_mask(env)) {
            env_default(env, "ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
            env_set(env, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1");
        }
        set_list(env, "ZE_AFFINITY_MASK", gpus, intel_mask(env));
    }
}

void devices_export_gpus(struct strings *env, const struct pin_placement *placement,
                         size_t local_rank)
{
    if (local_rank >= placement->nranks)
        return;
    const struct pin_domain *domain = &placement->domains[local_rank];
    if (domain->gpus && !hwloc_bitmap_iszero(domain->gpus))
        export_gpus(env, placement->gpu_vendor, domain->gpus);
}

void devices_export_cards(struct strings *env, const struct pin_domain *domain)
{
    if (domain->ports && !devices_cards_are_chosen(env)) {
        env_set(env, "UCX_NET_DEVICES", "%s", domain->ports);
        env_set(env, "OMPI_MCA_btl_openib_if_include", "%s", domain->ports);
    }
}
