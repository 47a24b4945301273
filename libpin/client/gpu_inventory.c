#include "libpin/client/gpu_inventory.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/topo/kfd.h"

#define NVIDIA_GPUS "/proc/driver/nvidia/gpus"

/* What follows `key` on the line that starts with it, or "". */
static const char *value_of(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++) {
        if (at == text || at[-1] == '\n')
            return at + strlen(key) + strspn(at + strlen(key), " \t");
    }
    return "";
}

/* 0, or why not. This asks the device cgroup too, but unlike open() wakes no GPU. */
static int check_device(const char *root, const char *name, const char *number)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/dev/%s%.*s", root, name, (int)strspn(number, "0123456789"),
             number);
    return access(path, R_OK | W_OK) == 0 ? 0 : errno;
}

static void add_nvidia(const char *root, const char *address, struct pin_gpu_inventory *gpus)
{
    char text[4096];
    pin_read_textf(text, sizeof text, "%s" NVIDIA_GPUS "/%s/information", root, address);
    /* Until some program has used a GPU, there may be no device files at all. */
    bool unused = check_device(root, "nvidiactl", "") == ENOENT;
    if (*value_of(text, "GPU Excluded:") == 'Y' ||
        (!unused && check_device(root, "nvidia", value_of(text, "Device Minor:")) != 0)) {
        gpus->withheld[PIN_VENDOR_NVIDIA] = true;
        return;
    }
    struct pin_inventory_gpu *gpu = &gpus->items[gpus->count++];
    const char *uuid = value_of(text, "GPU UUID:");
    snprintf(gpu->address.text, sizeof gpu->address.text, "%s", address);
    snprintf(gpu->uuid, sizeof gpu->uuid, "%.*s", (int)strcspn(uuid, "\n"), uuid);
}

static int find_nvidia(const char *root, struct pin_gpu_inventory *gpus)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s" NVIDIA_GPUS, root);
    struct dirent **cards;
    int count = scandir(folder, &cards, NULL, alphasort);
    if (count < 0)
        return errno == ENOMEM ? -1 : 0;
    for (int i = 0; i < count; i++) {
        if (*cards[i]->d_name != '.' && gpus->count < PIN_MAX_DEVICES)
            add_nvidia(root, cards[i]->d_name, gpus);
        free(cards[i]);
    }
    free(cards);
    return 0;
}

static void find_amd(const char *root, struct pin_gpu_inventory *gpus)
{
    struct pin_kfd_node node;
    for (unsigned n = 0; gpus->count < PIN_MAX_DEVICES && pin_kfd_read_node(root, n, &node); n++) {
        if (node.kind == PIN_KFD_CPU)
            continue;
        char minor[24];
        snprintf(minor, sizeof minor, "%llu", node.render_minor);
        if (node.kind == PIN_KFD_WITHHELD || check_device(root, "dri/renderD", minor) != 0) {
            gpus->withheld[PIN_VENDOR_AMD] = true;
            continue;
        }
        struct pin_inventory_gpu *gpu = &gpus->items[gpus->count++];
        gpu->address = node.address;
        snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016llx", node.unique_id);
    }
}

int pin_inventory_gpus(const char *root, struct pin_gpu_inventory *gpus)
{
    memset(gpus, 0, sizeof *gpus);
    if (find_nvidia(root, gpus) < 0)
        return -1;
    if (gpus->count == 0)
        find_amd(root, gpus);
    return 0;
}
