#include "launcher/agent/devices/inventory.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/alloc.h"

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

/* The caller ends the result with globfree(). */
static glob_t find(const char *root, const char *pattern)
{
    glob_t found = {0};
    char *path = xformat("%s%s", root, pattern);
    glob(path, GLOB_BRACE, NULL, &found);
    free(path);
    return found;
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

unsigned inventory_absent(const char *root)
{
    unsigned found = inventory_has_gpu(root) ? HARDWARE_GPU : 0;
    if (has_any(root, "/{sys/class/{infiniband,cxi,gni,bxi}/*,dev/infiniband/uverbs*}"))
        found |= HARDWARE_NETWORK;
    if (has_any(root, "/{sys/class/infiniband/{hfi1,qib,ipath}*,dev/{hfi1_0,ipath}}"))
        found |= HARDWARE_NETWORK | HARDWARE_PSM;
    if (has_any(root, "/dev/{xpmem,knem}"))
        found |= HARDWARE_COPY;
    return HARDWARE_ALL & ~found;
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
