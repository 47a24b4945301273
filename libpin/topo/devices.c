/* Finding a topology's GPUs and InfiniBand ports. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/topo/read.h"
#include "libpin/topo/topo.h"

enum { PCI_NVIDIA = 0x10de, PCI_AMD = 0x1002, PCI_INTEL = 0x8086 };
enum { PCI_CLASS_DISPLAY = 0x03, PCI_CLASS_ACCELERATOR = 0x12 };
enum { MAX_PORTS_A_CARD = 8 };

const char *const pin_vendor_names[] = {"nvidia", "amd", "intel", NULL};

static const unsigned unnumbered = (unsigned)-1;

/* PIN_VENDORS for anything but a GPU that can compute. */
static enum pin_vendor gpu_vendor(const struct hwloc_pcidev_attr_s *pci)
{
    bool display = pci->class_id >> 8 == PCI_CLASS_DISPLAY;
    bool accelerator = pci->class_id >> 8 == PCI_CLASS_ACCELERATOR;
    /* The Rage and early Radeon chips that drive servers' consoles. */
    bool console = pci->device_id >= 0x4000 && pci->device_id < 0x6000;
    bool integrated = pci->domain == 0 && pci->bus == 0;
    if (pci->vendor_id == PCI_NVIDIA && display)
        return PIN_VENDOR_NVIDIA;
    if (pci->vendor_id == PCI_AMD && (display || accelerator) && !console)
        return PIN_VENDOR_AMD;
    if (pci->vendor_id == PCI_INTEL && display && !integrated)
        return PIN_VENDOR_INTEL;
    return PIN_VENDORS;
}

/* Intel's Data Center GPU Max 1350, 1450 and 1550 have two. */
static unsigned count_tiles(const struct hwloc_pcidev_attr_s *pci)
{
    bool has_two =
        (pci->device_id >= 0x0bd4 && pci->device_id <= 0x0bd8) || pci->device_id == 0x0b69;
    return pci->vendor_id == PCI_INTEL && has_two ? 2 : 1;
}

/* A description may record what AMD's runtime called the GPU. The other vendors' runtimes are
 * told to count in PCI order. */
static unsigned recorded_number(hwloc_obj_t gpu)
{
    static const char *const prefixes[] = {"rsmi", "opencl0d"};
    for (size_t p = 0; p < PIN_COUNT(prefixes); p++) {
        size_t length = strlen(prefixes[p]);
        for (hwloc_obj_t child = gpu->io_first_child; child; child = child->next_sibling) {
            if (child->name && strncmp(child->name, prefixes[p], length) == 0 &&
                isdigit((unsigned char)child->name[length]))
                return (unsigned)strtoul(child->name + length, NULL, 10);
        }
    }
    return unnumbered;
}

static struct pin_device *add_device(struct pin_devices *devices, const struct pin_topo *topo,
                                     hwloc_obj_t object)
{
    struct pin_device *items = reallocarray(devices->items, devices->count + 1, sizeof *items);
    if (!items)
        return NULL;
    devices->items = items;
    while (!object->cpuset)
        object = object->parent;
    struct pin_span near = {topo->ncores, 0};
    for (size_t c = 0; c < topo->ncores; c++) {
        if (hwloc_bitmap_intersects(topo->cores[c].cpus, object->cpuset))
            near = (struct pin_span){MIN(near.first, c), c + 1};
    }
    items[devices->count] = (struct pin_device){.near = near};
    return &items[devices->count++];
}

static int compare_gpus(const void *left, const void *right)
{
    const struct pin_device *a = left, *b = right;
    int order = PIN_COMPARE(a->vendor, b->vendor) ?: PIN_COMPARE(a->number, b->number);
    return order ?: strcmp(a->name.text, b->name.text);
}

static int find_gpus(struct pin_topo *topo, hwloc_topology_t hwloc)
{
    struct pin_devices *gpus = &topo->gpus;
    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_pcidev(hwloc, object));) {
        const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
        enum pin_vendor vendor = gpu_vendor(pci);
        if (vendor == PIN_VENDORS)
            continue;
        struct pin_device *gpu = add_device(gpus, topo, object);
        if (!gpu)
            return -1;
        gpu->vendor = vendor;
        gpu->tiles = count_tiles(pci);
        gpu->number = vendor == PIN_VENDOR_AMD ? recorded_number(object) : unnumbered;
        snprintf(gpu->name.text, sizeof gpu->name.text, "%04x:%02x:%02x.%x", pci->domain, pci->bus,
                 pci->dev, pci->func);
    }
    if (gpus->count > 0)
        qsort(gpus->items, gpus->count, sizeof *gpus->items, compare_gpus);
    for (size_t g = 0; g < gpus->count; g++) {
        bool follows = g > 0 && gpus->items[g - 1].vendor == gpus->items[g].vendor;
        gpus->items[g].number = follows ? gpus->items[g - 1].number + 1 : 0;
    }
    return 0;
}

static const char *port_info(hwloc_obj_t card, int port, const char *what)
{
    char name[32];
    snprintf(name, sizeof name, "Port%d%s", port, what);
    return hwloc_obj_get_info_by_name(card, name);
}

static int find_ports(struct pin_topo *topo, hwloc_topology_t hwloc)
{
    for (hwloc_obj_t card = NULL; (card = hwloc_get_next_osdev(hwloc, card));) {
        if (card->attr->osdev.type != HWLOC_OBJ_OSDEV_OPENFABRICS || !card->name)
            continue;
        for (int p = 1; p <= MAX_PORTS_A_CARD && port_info(card, p, "State"); p++) {
            struct pin_device *port = add_device(&topo->ports, topo, card);
            if (!port)
                return -1;
            snprintf(port->name.text, sizeof port->name.text, "%s:%d", card->name, p);
            /* State 4 is active; a port on Ethernet has no LID. */
            const char *lid = port_info(card, p, "LID");
            port->active =
                strcmp(port_info(card, p, "State"), "4") == 0 && lid && strtoul(lid, NULL, 16) != 0;
        }
    }
    return 0;
}

int pin_topo_load_devices(struct pin_topo *topo, struct pin_error *err)
{
    if (topo->has_devices)
        return 0;
    hwloc_topology_t hwloc = topo->pretend ? topo->hwloc : pin_hwloc_read(NULL, true, err);
    if (!hwloc)
        return -1;
    topo->has_devices = find_gpus(topo, hwloc) == 0 && find_ports(topo, hwloc) == 0;
    if (hwloc != topo->hwloc)
        hwloc_topology_destroy(hwloc);
    if (topo->has_devices)
        return 0;
    topo->gpus.count = topo->ports.count = 0;
    return pin_fail_memory(err);
}
