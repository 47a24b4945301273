#include "libpin/client/gpu_env.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/client/gpu_inventory.h"
#include "libpin/sys/env.h"

/* Of these, HIP reads the first that is set. They count within ROCR_VISIBLE_DEVICES. */
static const char *const hip_lists[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                                        "GPU_DEVICE_ORDINAL"};

static const char intel_hierarchy[] = "ZE_FLAT_DEVICE_HIERARCHY";

void pin_gpu_list_add(struct pin_gpu_list *list, hwloc_const_bitmap_t gpus, size_t most)
{
    if (!gpus)
        return;
    size_t end = MIN(list->count + most, PIN_MAX_DEVICES);
    for (int gpu = -1; list->count < end && (gpu = hwloc_bitmap_next(gpus, gpu)) >= 0;) {
        size_t at = 0;
        while (at < list->count && list->numbers[at] != (unsigned)gpu)
            at++;
        if (at == list->count)
            list->numbers[list->count++] = (unsigned)gpu;
    }
}

/* An item is a number, Intel's number.tile, or the start of a UUID. Returns -1 for no GPU. */
static long number_of(const char *item, const struct pin_gpu_inventory *gpus)
{
    item += strspn(item, " ");
    size_t length = strcspn(item, ", ");
    bool is_uuid =
        gpus && length > strlen("GPU-") && strncasecmp(item, "GPU-", strlen("GPU-")) == 0;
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
static struct pin_gpu_list read_list(const char *list, const struct pin_gpu_inventory *gpus)
{
    struct pin_gpu_list read = {0};
    for (const char *item = list; item && read.count < PIN_MAX_DEVICES;
         item = pin_next_item(item)) {
        long number = number_of(item, gpus);
        if (number < 0)
            break;
        read.numbers[read.count++] = (unsigned)number;
    }
    return read;
}

/* `inner`, unless it is NULL, picks by position from what `outer` shows. Without either, *visible
 * stays NULL, which is every GPU. */
static int find_visible(hwloc_bitmap_t *visible, const char *outer, const char *inner,
                        const struct pin_gpu_inventory *gpus)
{
    const char *list = outer ?: inner;
    if (!list)
        return 0;
    struct pin_gpu_list shown = read_list(list, gpus);
    int result = (*visible = hwloc_bitmap_alloc()) ? 0 : -1;
    /* Batch systems set both to the same numbers, and mean them once. */
    if (!inner || strcmp(list, inner) == 0) {
        for (size_t i = 0; result == 0 && i < shown.count; i++)
            result = hwloc_bitmap_set(*visible, shown.numbers[i]);
        return result;
    }
    struct pin_gpu_list picked = read_list(inner, NULL);
    for (size_t i = 0; result == 0 && i < picked.count && picked.numbers[i] < shown.count; i++)
        result = hwloc_bitmap_set(*visible, shown.numbers[picked.numbers[i]]);
    return result;
}

static const char *intel_mask(char *const env[])
{
    const char *mask = pin_env_get(env, "ZE_AFFINITY_MASK");
    return mask && *mask ? mask : NULL;
}

/* The runtime does unless it is told otherwise, as export_intel() does where nothing is set yet. */
static bool counts_tiles(char *const env[])
{
    const char *hierarchy = pin_env_get(env, intel_hierarchy), *mask = intel_mask(env);
    return hierarchy ? strcmp(hierarchy, "COMPOSITE") != 0 : mask && !strchr(mask, '.');
}

static int find_allowed(hwloc_bitmap_t allowed[PIN_VENDORS], char *const env[],
                        const struct pin_gpu_inventory *gpus)
{
    const struct {
        const char *outer, *inner;
    } lists[PIN_VENDORS] = {
        [PIN_VENDOR_NVIDIA] = {pin_env_get(env, "CUDA_VISIBLE_DEVICES"), NULL},
        [PIN_VENDOR_AMD] = {pin_env_get(env, "ROCR_VISIBLE_DEVICES"),
                            pin_env_first(env, hip_lists, PIN_COUNT(hip_lists))},
        [PIN_VENDOR_INTEL] = {intel_mask(env), NULL},
    };
    for (size_t v = 0; v < PIN_VENDORS; v++) {
        const char *outer = gpus->count == 0 && gpus->withheld[v] ? "" : lists[v].outer;
        if (find_visible(&allowed[v], outer, lists[v].inner, v == PIN_VENDOR_INTEL ? NULL : gpus) <
            0)
            return -1;
    }
    return 0;
}

int pin_gpus_describe(const char *root, struct pin_request *request, char *const env[],
                      struct pin_error *err)
{
    struct pin_gpu_inventory *gpus = malloc(sizeof *gpus);
    bool failed = !gpus || pin_inventory_gpus(root, gpus) < 0 ||
                  find_allowed(request->allowed_gpus, env, gpus) < 0 ||
                  !(request->gpus.items = calloc(gpus->count + 1, sizeof *request->gpus.items));
    for (size_t g = 0; !failed && g < gpus->count; g++)
        request->gpus.items[request->gpus.count++] = gpus->items[g].address;
    free(gpus);
    request->counts_tiles = counts_tiles(env);
    return failed ? pin_fail_memory(err) : 0;
}

/* The runtimes know no ranges. Items of `tiles`, unless it is NULL, stand in for their GPU. The
 * caller frees the result. */
static char *make_list(const struct pin_gpu_list *gpus, const char *tiles)
{
    char number[16];
    size_t room = tiles ? strlen(tiles) : gpus->count * sizeof number;
    char *list = calloc(room + 1, 1), *end = list;
    if (!list)
        return NULL;
    for (size_t i = 0; i < gpus->count; i++) {
        snprintf(number, sizeof number, "%u", gpus->numbers[i]);
        for (const char *item = tiles ?: number; item; item = pin_next_item(item)) {
            if (number_of(item, NULL) == gpus->numbers[i])
                end += sprintf(end, "%s%.*s", end > list ? "," : "", (int)strcspn(item, ","), item);
        }
    }
    return list;
}

static int export_nvidia(const char *list, pin_gpu_setter *set, void *context)
{
    return set(context, "CUDA_DEVICE_ORDER", "PCI_BUS_ID") /* the default is fastest first */
               ?: set(context, "CUDA_VISIBLE_DEVICES", list);
}

static int export_amd(const char *list, pin_gpu_setter *set, void *context)
{
    for (size_t i = 0; i < PIN_COUNT(hip_lists); i++) {
        if (set(context, hip_lists[i], NULL) < 0)
            return -1;
    }
    return set(context, "ROCR_VISIBLE_DEVICES", list);
}

/* It counts whole cards, and an integrated GPU last, unless that would move an inherited mask. */
static int export_intel(const char *list, char *const env[], pin_gpu_setter *set, void *context)
{
    if (!intel_mask(env) &&
        ((!pin_env_get(env, intel_hierarchy) && set(context, intel_hierarchy, "COMPOSITE") < 0) ||
         set(context, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", NULL) < 0))
        return -1;
    return set(context, "ZE_AFFINITY_MASK", list);
}

int pin_gpus_export(enum pin_vendor vendor, const struct pin_gpu_list *gpus, char *const env[],
                    pin_gpu_setter *set, void *context)
{
    char *list = make_list(gpus, vendor == PIN_VENDOR_INTEL ? intel_mask(env) : NULL);
    int result = !list                         ? -1
                 : vendor == PIN_VENDOR_NVIDIA ? export_nvidia(list, set, context)
                 : vendor == PIN_VENDOR_AMD    ? export_amd(list, set, context)
                                               : export_intel(list, env, set, context);
    free(list);
    return result;
}
