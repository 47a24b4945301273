#include "launcher/agent/watch/descendants.h"

#include <stdlib.h>
#include <unistd.h>

#include "launcher/agent/watch/kept_file.h"
#include "launcher/util/alloc.h"
#include "libpin/sys/proc.h"

static void add_process(void *context, pid_t process, pid_t thread)
{
    struct descendants *descendants = context;
    if (process != thread || process == getpid())
        return;
    descendants->items = xgrow(descendants->items, descendants->count, sizeof *descendants->items);
    descendants->items[descendants->count++] = (struct descendant){process, -1};
}

static void update(struct descendants *descendants)
{
    bool are_known = !births_look(&descendants->births, descendants->count);
    for (size_t i = 0; i < descendants->count; i++)
        are_known &= descendants->items[i].stat >= 0;
    if (are_known)
        return;
    descendants_clear(descendants);
    pin_proc_walk(getpid(), add_process, descendants);
}

int64_t descendants_cpu_ms(struct descendants *descendants)
{
    update(descendants);
    int64_t ticks = 0;
    for (size_t i = 0; i < descendants->count; i++) {
        struct descendant *it = &descendants->items[i];
        char text[1024];
        struct pin_proc info;
        kept_file_read(&it->stat, text, sizeof text, "/proc/%d/stat", it->pid);
        if (pin_proc_parse(text, &info) == 0)
            ticks += info.ticks + info.children_ticks;
    }
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

void descendants_clear(struct descendants *descendants)
{
    for (size_t i = 0; i < descendants->count; i++)
        pin_close(&descendants->items[i].stat);
    free(descendants->items);
    *descendants = (struct descendants){.births = descendants->births};
}
