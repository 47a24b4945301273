/* NVIDIA's cards, through the part of NVML's binary interface that is declared here. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/host/gpu_use.h"
#include "libpin/topo/topo.h"

enum { NVML_SUCCESS = 0, NVML_NO_PERMISSION = 4, NVML_DRIVER_NOT_LOADED = 9 };

/* Far more than a card has memory for. */
enum { MAX_PROCESSES = 4096 };

struct nvml_device;

struct nvml_pci {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_rates {
    unsigned gpu, memory;
};

/* Each entry starts with its pid, and its size depends on the function's version. */
struct process_query {
    int (*list)(struct nvml_device *, unsigned *count, void *entries);
    size_t entry_size;
};

struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *);
    int (*device)(unsigned index, struct nvml_device **);
    int (*pci)(struct nvml_device *, struct nvml_pci *);
    struct process_query compute;

    /* These may be missing. */
    struct process_query mps_clients;
    const char *(*error_text)(int);
    int (*name)(struct nvml_device *, char *, unsigned size);
    int (*memory)(struct nvml_device *, struct nvml_memory *);
    int (*rates)(struct nvml_device *, struct nvml_rates *);
};

/* _v2 comes first, because some releases of the 535 driver changed or dropped _v3. */
static struct process_query find_query(void *library, const char *name)
{
    static const struct {
        const char *suffix;
        size_t entry_size;
    } versions[] = {{"_v2", 24}, {"_v3", 24}, {"", 16}};
    struct process_query query = {0};
    for (size_t i = 0; !query.list && i < PIN_COUNT(versions); i++) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "%s%s", name, versions[i].suffix);
        query = (struct process_query){dlsym(library, symbol), versions[i].entry_size};
    }
    return query;
}

static bool load(struct nvml *nvml, struct pin_error *problem)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library) {
        if (access("/proc/driver/nvidia/gpus", F_OK) == 0)
            pin_fail(problem, PIN_SYSTEM, "%s; install NVIDIA's management library", dlerror());
        return false;
    }
    *nvml = (struct nvml){
        .init = dlsym(library, "nvmlInit_v2"),
        .shutdown = dlsym(library, "nvmlShutdown"),
        .count = dlsym(library, "nvmlDeviceGetCount_v2"),
        .device = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
        .pci = dlsym(library, "nvmlDeviceGetPciInfo_v3"),
        .compute = find_query(library, "nvmlDeviceGetComputeRunningProcesses"),
        .mps_clients = find_query(library, "nvmlDeviceGetMPSComputeRunningProcesses"),
        .error_text = dlsym(library, "nvmlErrorString"),
        .name = dlsym(library, "nvmlDeviceGetName"),
        .memory = dlsym(library, "nvmlDeviceGetMemoryInfo"),
        .rates = dlsym(library, "nvmlDeviceGetUtilizationRates"),
    };
    if (nvml->init && nvml->shutdown && nvml->count && nvml->device && nvml->pci &&
        nvml->compute.list)
        return true;
    pin_fail(problem, PIN_SYSTEM, "libnvidia-ml.so.1 is too old; upgrade NVIDIA's driver");
    return false;
}

static bool succeeded(const struct nvml *nvml, int result, struct pin_error *problem)
{
    if (result != NVML_SUCCESS)
        pin_fail(problem, PIN_SYSTEM, "NVML fails with error %d (%s); see what nvidia-smi says",
                 result, nvml->error_text ? nvml->error_text(result) : "unknown");
    return result == NVML_SUCCESS;
}

static int add_holders(json_object **holders, struct process_query query,
                       struct nvml_device *device)
{
    /* With room for the larger entries that some drivers write. */
    static unsigned long long entries[MAX_PROCESSES][4];
    unsigned count = MAX_PROCESSES;
    int result = query.list(device, &count, entries);
    for (size_t i = 0; result == NVML_SUCCESS && i < MIN(count, MAX_PROCESSES); i++) {
        pid_t pid;
        memcpy(&pid, (char *)entries + i * query.entry_size, sizeof pid);
        gpu_use_add_holder(holders, pid);
    }
    return result;
}

static void put_holders(json_object **card, const struct nvml *nvml, struct nvml_device *device,
                        struct pin_error *problem)
{
    json_object *holders = json_object_new_array();
    if (!succeeded(nvml, add_holders(&holders, nvml->compute, device), problem)) {
        json_object_put(holders);
        return;
    }
    if (nvml->mps_clients.list) /* it fails for cards before Volta */
        add_holders(&holders, nvml->mps_clients, device);
    pin_json_put(card, "holders", holders);
}

static void put_figures(json_object **card, const struct nvml *nvml, struct nvml_device *device)
{
    char name[96];
    struct nvml_memory memory;
    struct nvml_rates rates;
    if (nvml->name && nvml->name(device, name, sizeof name) == NVML_SUCCESS)
        pin_json_put(card, "name", pin_json_text(pin_make_printable(name)));
    if (nvml->memory && nvml->memory(device, &memory) == NVML_SUCCESS) {
        pin_json_put(card, "memory_used", pin_json_int(memory.used));
        pin_json_put(card, "memory_total", pin_json_int(memory.total));
    }
    if (nvml->rates && nvml->rates(device, &rates) == NVML_SUCCESS)
        pin_json_put(card, "busy_percent", pin_json_int(rates.gpu));
}

/* By its PCI address, since NVML's numbers need not be CUDA's, nor those of another container. */
static void add_card(json_object **cards, const struct nvml *nvml, unsigned index,
                     struct pin_error *problem)
{
    struct nvml_device *device;
    struct nvml_pci pci;
    int result = nvml->device(index, &device) ?: nvml->pci(device, &pci);
    if (result == NVML_NO_PERMISSION || !succeeded(nvml, result, problem))
        return;
    struct pin_device_name address;
    snprintf(address.text, sizeof address.text, "%04x:%02x:%02x.0", pci.domain, pci.bus,
             pci.device);
    json_object *card = PIN_OBJECT({"address", pin_json_text(address.text)});
    put_holders(&card, nvml, device, problem);
    put_figures(&card, nvml, device);
    pin_json_append(cards, card);
}

void gpu_use_nvidia(json_object **cards, struct pin_error *problem)
{
    struct nvml nvml;
    if (!load(&nvml, problem))
        return;
    int result = nvml.init();
    if (result == NVML_DRIVER_NOT_LOADED || !succeeded(&nvml, result, problem))
        return;
    unsigned count;
    if (succeeded(&nvml, nvml.count(&count), problem)) {
        for (unsigned index = 0; index < count; index++)
            add_card(cards, &nvml, index, problem);
    }
    nvml.shutdown();
}
