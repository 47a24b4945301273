/* A stand-in for libnvidia-ml.so.1, whose state is in the folder $PIN_TEST_NVML:
 *
 *   cards             a PCI address a line, in NVML's order
 *   ADDRESS.compute   a pid a line, which counts while it exists, or always after a '='
 *   ADDRESS.mps       the same, for the clients of an MPS server
 *   ADDRESS.figures   the used and the total memory, and the busy percentage
 *   ADDRESS.error     what asking for its handle returns
 *   fault             what nvmlInit_v2() does: "hang", "crash", or an error to return
 *   calls             gains a line with the caller's pid for each nvmlInit_v2() */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, INVALID_ARGUMENT = 2, NOT_SUPPORTED, INSUFFICIENT_SIZE = 7 };
enum { MAX_CARDS = 16, WORD_SIZE = 32 };

struct pci {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

/* A card's handle is its address. */
static char cards[MAX_CARDS][WORD_SIZE];
static unsigned ncards;

static FILE *open_state(const char *name, const char *suffix, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s%s", getenv("PIN_TEST_NVML"), name, suffix);
    return fopen(path, mode);
}

static unsigned read_words(const char *name, const char *suffix, char words[][WORD_SIZE],
                           unsigned most)
{
    FILE *file = open_state(name, suffix, "re");
    unsigned count = 0;
    while (file && count < most && fscanf(file, "%31s", words[count]) == 1)
        count++;
    if (file)
        fclose(file);
    return count;
}

static int has_fault(char fault[][WORD_SIZE], const char *name)
{
    return read_words("fault", "", fault, 1) == 1 && strcmp(*fault, name) == 0;
}

int nvmlInit_v2(void)
{
    FILE *calls = open_state("calls", "", "ae");
    if (calls) {
        fprintf(calls, "%d\n", getpid());
        fclose(calls);
    }
    puts("NVML prints complaints on stdout");
    fflush(stdout);
    char fault[1][WORD_SIZE] = {""};
    while (has_fault(fault, "hang"))
        usleep(20000);
    if (has_fault(fault, "crash"))
        raise(SIGKILL);
    ncards = read_words("cards", "", cards, MAX_CARDS);
    return (int)strtol(*fault, NULL, 10);
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

const char *nvmlErrorString(int error)
{
    return error == 18 ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = ncards;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **card)
{
    char error[1][WORD_SIZE] = {""};
    if (index >= ncards)
        return INVALID_ARGUMENT;
    *card = cards[index];
    read_words(*card, ".error", error, 1);
    return (int)strtol(*error, NULL, 10);
}

int nvmlDeviceGetPciInfo_v3(const char *card, struct pci *pci)
{
    char *at;
    *pci = (struct pci){.domain = (unsigned)strtoul(card, &at, 16)};
    pci->bus = (unsigned)strtoul(at + 1, &at, 16);
    pci->device = (unsigned)strtoul(at + 1, NULL, 16);
    snprintf(pci->bus_id, sizeof pci->bus_id, "%08X:%02X:%02X.0", pci->domain, pci->bus,
             pci->device);
    return SUCCESS;
}

int nvmlDeviceGetName(const char *card, char *name, unsigned size)
{
    (void)card;
    snprintf(name, size, "Tesla V100");
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(const char *card, unsigned long long memory[3])
{
    char figures[2][WORD_SIZE];
    if (read_words(card, ".figures", figures, 2) < 2)
        return NOT_SUPPORTED;
    memory[0] = strtoull(figures[1], NULL, 10);
    memory[2] = strtoull(figures[0], NULL, 10);
    memory[1] = memory[0] - memory[2];
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(const char *card, unsigned rates[2])
{
    char figures[3][WORD_SIZE];
    if (read_words(card, ".figures", figures, 3) < 3)
        return NOT_SUPPORTED;
    rates[0] = (unsigned)strtoul(figures[2], NULL, 10);
    rates[1] = 0;
    return SUCCESS;
}

static int list(const char *card, const char *suffix, unsigned *count, struct process *processes)
{
    char pids[64][WORD_SIZE], state[WORD_SIZE + 16];
    unsigned room = *count, npids = read_words(card, suffix, pids, 64);
    *count = 0;
    for (unsigned i = 0; i < npids; i++) {
        snprintf(state, sizeof state, "/proc/%s", pids[i]);
        if (*pids[i] != '=' && access(state, F_OK) < 0)
            continue;
        unsigned pid = (unsigned)strtoul(pids[i] + (*pids[i] == '='), NULL, 10);
        if (*count < room)
            processes[*count] = (struct process){pid, 1 << 20, UINT_MAX, UINT_MAX};
        ++*count;
    }
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const char *card, unsigned *count,
                                            struct process *processes)
{
    return list(card, ".compute", count, processes);
}

/* With the other suffix, so that both are tried. */
int nvmlDeviceGetMPSComputeRunningProcesses_v3(const char *card, unsigned *count,
                                               struct process *processes)
{
    return list(card, ".mps", count, processes);
}
