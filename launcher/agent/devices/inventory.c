#include "launcher/agent/devices/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "libpin/topo/kfd.h"

struct contents {
    char text[4096];
};

/* Empty if the file cannot be read. */
static struct contents read_file(const char *folder, const char *name)
{
    struct contents file;
    pin_read_textf(file.text, sizeof file.text, "%s/%s", folder, name);
    return file;
}

/* What follows `key` on the line that starts with it, or "". */
static const char *value_of(const struct contents *file, const char *key)
{
    for (const char *at = file->text; (at = strstr(at, key)); at++) {
        if (at == file->text || at[-1] == '\n')
            return at + strlen(key) + strspn(at + strlen(key), " \t");
    }
    return "";
}

/* The caller ends the result with globfree(). */
static glob_t find(const char *root, const char *pattern)
{
    glob_t found = {0};
    char *path = xformat("%s%s", root, pattern);
    glob(path, GLOB_BRACE, NULL, &found);
    free(path);
    return found;
}

/* 0, or why not. This asks the device cgroup too, but unlike open() wakes no GPU. */
static int check_device(const char *root, const char *name, const char *number)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/dev/%s%.*s", root, name, (int)strspn(number, "0123456789"),
             number);
    return access(path, R_OK | W_OK) == 0 ? 0 : errno;
}

static void find_nvidia(const char *root, struct gpu_inventory *gpus)
{
    /* Until some program has used a GPU, there may be no device files at all. */
    bool unused = check_device(root, "nvidiactl", "") == ENOENT;
    glob_t found = find(root, "/proc/driver/nvidia/gpus/*");
    for (size_t i = 0; i < found.gl_pathc && gpus->count < PIN_MAX_DEVICES; i++) {
        struct contents file = read_file(found.gl_pathv[i], "information");
        if (*value_of(&file, "GPU Excluded:") == 'Y' ||
            (!unused && check_device(root, "nvidia", value_of(&file, "Device Minor:")) != 0)) {
            gpus->withheld[PIN_VENDOR_NVIDIA] = true;
            continue;
        }
        struct inventory_gpu *gpu = &gpus->items[gpus->count++];
        const char *uuid = value_of(&file, "GPU UUID:");
        snprintf(gpu->address.text, sizeof gpu->address.text, "%s", basename(found.gl_pathv[i]));
        snprintf(gpu->uuid, sizeof gpu->uuid, "%.*s", (int)strcspn(uuid, "\n"), uuid);
    }
    globfree(&found);
}

static void find_amd(const char *root, struct gpu_inventory *gpus)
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
        struct inventory_gpu *gpu = &gpus->items[gpus->count++];
        gpu->address = node.address;
        snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016llx", node.unique_id);
    }
}

void inventory_gpus(const char *root, struct gpu_inventory *gpus)
{
    memset(gpus, 0, sizeof *gpus);
    find_nvidia(root, gpus);
    if (gpus->count == 0)
        find_amd(root, gpus);
}

/* Listing all of /dev would take longer than trying each pattern. */
static bool has_any(const char *root, const char *patterns)
{
    glob_t found = find(root, patterns);
    bool any = found.gl_pathc > 0;
    globfree(&found);
    return any;
}

/* WSL2 has one file for all makes. NVIDIA's are made, and its driver may only be loaded, when a
 * program first uses a GPU. */
bool inventory_has_gpu(const char *root)
{
    return has_any(root, "/{dev/{nvidiactl,nvgpu,kfd,dxg,dri/renderD*,accel/*},"
                         "proc/driver/nvidia,usr/bin/nvidia-modprobe}");
}

bool inventory_has_device(const char *root)
{
    return has_any(root, "/{sys/class/{infiniband,cxi}/*,dev/{xpmem,knem}}") ||
           inventory_has_gpu(root);
}

static bool is_active(const char *port)
{
    return strcmp(read_file(port, "link_layer").text, "InfiniBand\n") == 0 &&
           strncmp(read_file(port, "state").text, "4:", 2) == 0;
}

/* Ranks that were each kept to a port on another subnet could not reach each other. */
static bool same_subnet(const char *port, const char *other)
{
    return strcmp(read_file(port, "sm_lid").text, read_file(other, "sm_lid").text) == 0 &&
           strncmp(read_file(port, "gids/0").text, read_file(other, "gids/0").text,
                   strlen("fe80:0000:0000:0000")) == 0;
}

void inventory_ports(const char *root, struct pin_device_names *ports)
{
    glob_t found = find(root, "/sys/class/infiniband/*/ports/*");
    *ports = (struct pin_device_names){xcalloc(found.gl_pathc, sizeof *ports->items), 0};
    const char *first = NULL;
    bool several_cards = false, one_subnet = true;
    for (size_t i = 0; found.gl_pathc > 1 && i < MIN(found.gl_pathc, PIN_MAX_DEVICES); i++) {
        const char *port = found.gl_pathv[i];
        if (!is_active(port))
            continue;
        const char *card = port + strlen(root) + strlen("/sys/class/infiniband/");
        size_t length = strcspn(card, "/:");
        struct pin_device_name *name = &ports->items[ports->count++];
        snprintf(name->text, sizeof name->text, "%.*s:%s", (int)length, card, basename(port));
        several_cards |= strncmp(name->text, ports->items[0].text, length + 1) != 0;
        if (first)
            one_subnet &= same_subnet(first, port);
        else
            first = port;
    }
    if (!several_cards || !one_subnet)
        ports->count = 0;
    globfree(&found);
}
