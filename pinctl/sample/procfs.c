/* What /proc tells of one process. Whatever is gone or hidden reads as nothing. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/sys/proc.h"
#include "pinctl/sample/sources.h"

struct page {
    char text[8192];
};

static struct page read_page(pid_t pid, const char *name)
{
    struct page page;
    pin_read_textf(page.text, sizeof page.text, "/proc/%d/%s", pid, name);
    return page;
}

static int64_t number_after(const char *text, const char *key, int64_t otherwise)
{
    const char *at = strstr(text, key);
    if (!at)
        return otherwise;
    at += strlen(key) + strspn(at + strlen(key), " \t");
    return isdigit((unsigned char)*at) ? strtoll(at, NULL, 10) : otherwise;
}

/* A file for each thread, of which a server may have thousands. */
static int64_t time_waited(pid_t pid)
{
    int64_t waited = 0;
    DIR *threads = pin_proc_threads(pid);
    for (pid_t thread; (thread = pin_proc_next(threads));)
        waited += pin_proc_clocks(thread).waiting;
    if (threads)
        closedir(threads);
    return waited;
}

struct usage procfs_totals(const struct process *process)
{
    struct page stat = read_page(process->pid, "stat");
    struct pin_proc info;
    if (pin_proc_parse(stat.text, &info) < 0 || info.started != process->started)
        return (struct usage){0};

    struct page io = read_page(process->pid, "io");
    return (struct usage){
        .user = info.ticks - info.system_ticks,
        .system = info.system_ticks,
        .faults = info.faults,
        .major_faults = info.major_faults,
        .runnable = pin_proc_runnable(process->pid) / 1000000,
        .waiting = process_is_in_job(process) ? time_waited(process->pid) / 1000000 : 0,
        .io = number_after(io.text, "rchar:", 0) + number_after(io.text, "wchar:", 0),
    };
}

static int64_t rate(int64_t before, int64_t after, int64_t ms)
{
    return MAX(after - before, 0) * 1000 / MAX(ms, 1);
}

struct usage procfs_usage(const struct process *process, const struct usage *before, int64_t ms)
{
    struct usage after = procfs_totals(process);
    int64_t ticks = sysconf(_SC_CLK_TCK);
    return (struct usage){
        .user = rate(before->user, after.user, ms) * 100 / ticks,
        .system = rate(before->system, after.system, ms) * 100 / ticks,
        .faults = rate(before->faults, after.faults, ms),
        .major_faults = rate(before->major_faults, after.major_faults, ms),
        .runnable = rate(before->runnable, after.runnable, ms) / 10,
        .waiting = rate(before->waiting, after.waiting, ms) / 10,
        .io = rate(before->io, after.io, ms),
    };
}

int64_t procfs_memlock(const struct process *process)
{
    return number_after(read_page(process->pid, "limits").text, "Max locked memory",
                        SAMPLE_UNLIMITED);
}

int procfs_find_escapes(const struct process *process, hwloc_bitmap_t cpus)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    DIR *threads = pin_proc_threads(process->pid);
    int result = mask ? 0 : -1;
    for (pid_t thread; result == 0 && (thread = pin_proc_next(threads));) {
        if (pin_affinity_get(thread, mask) == 0 &&
            !hwloc_bitmap_isincluded(mask, process->job->cpus))
            result = pin_set_add(cpus, mask);
    }
    if (threads)
        closedir(threads);
    hwloc_bitmap_free(mask);
    return result;
}

/* "7f2a4c000000 default anon=512 dirty=512 N0=384 N1=128 kernelpagesize_kB=4". A file's pages are
 * shared with others, and interleaved ones are far on purpose. */
static void add_mapping(int64_t memory[], size_t nnuma, char *line)
{
    if (strstr(line, " file=") || strstr(line, "interleave"))
        return;
    int64_t page_size = 1024 * number_after(line, "kernelpagesize_kB=", 0);
    for (char *at = line; (at = strstr(at, " N"));) {
        size_t numa = strtoul(at + strlen(" N"), &at, 10);
        if (*at == '=' && numa < nnuma)
            memory[numa] += page_size * strtoll(at + 1, &at, 10);
    }
}

int procfs_locate_memory(const struct sample *sample, struct process *process)
{
    if (sample->nnuma < 2 || process->memory)
        return 0;
    if (!(process->memory = calloc(sample->nnuma, sizeof *process->memory)))
        return -1;
    char path[64], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/numa_maps", process->pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return 0;
    for (size_t size = 0; getline(&line, &size, maps) > 0;)
        add_mapping(process->memory, sample->nnuma, line);
    free(line);
    fclose(maps);
    return 0;
}

struct pin_shm procfs_shm(const struct process *process)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/root/dev/shm", process->pid);
    return pin_shm_read(path);
}
