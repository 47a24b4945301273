#include "launcher/agent/watch/takers.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "libpin/sys/user.h"

enum { MOST_KEPT = 64, MOST_SENT = 3, MOST_PIDS = 4, NS_PER_MS = 1000000 };

struct taker {
    char command[16];
    uid_t uid;
    pid_t pids[MOST_PIDS];
    size_t npids;
    bool has_more_pids;
    int64_t taken; /* nanoseconds */
};

/* A process that has run, and where. */
struct other {
    const struct pin_cpuuse_process *process;
    uid_t uid;
    int64_t *by_cpu;
};

static int most_taken_first(const void *left, const void *right)
{
    return PIN_COMPARE(((const struct taker *)right)->taken, ((const struct taker *)left)->taken);
}

static struct taker *find_or_add(struct takers *takers, const char command[16], uid_t uid)
{
    for (size_t i = 0; i < takers->count; i++) {
        if (takers->items[i].uid == uid && strcmp(takers->items[i].command, command) == 0)
            return &takers->items[i];
    }
    if (takers->count == MOST_KEPT)
        qsort(takers->items, takers->count--, sizeof *takers->items, most_taken_first);
    else
        takers->items = xgrow(takers->items, takers->count, sizeof *takers->items);
    struct taker *taker = &takers->items[takers->count++];
    *taker = (struct taker){.uid = uid};
    memcpy(taker->command, command, sizeof taker->command);
    return taker;
}

static void note_pid(struct taker *taker, pid_t pid)
{
    for (size_t i = 0; i < taker->npids; i++) {
        if (taker->pids[i] == pid)
            return;
    }
    if (taker->npids < MOST_PIDS)
        taker->pids[taker->npids++] = pid;
    else
        taker->has_more_pids = true;
}

/* What ran while the rank slept took nothing from it, so the blame adds up to its wait at most. */
static void blame(const struct loser *loser, const struct other others[], size_t nothers,
                  size_t ncpus)
{
    int64_t all = 0;
    for (size_t i = 0; i < nothers; i++)
        all += pin_cpuuse_sum(others[i].by_cpu, ncpus, loser->cpus);
    double part = all > loser->waited ? (double)loser->waited / (double)all : 1;
    for (size_t i = 0; i < nothers; i++) {
        int64_t ran = pin_cpuuse_sum(others[i].by_cpu, ncpus, loser->cpus);
        if (ran == 0)
            continue;
        struct taker *taker =
            find_or_add(loser->takers, others[i].process->info.command, others[i].uid);
        taker->taken += (int64_t)(part * (double)ran);
        note_pid(taker, others[i].process->pid);
    }
}

void takers_look(struct pin_cpuuse *use, const struct loser losers[], size_t nlosers, size_t ncpus)
{
    if (pin_cpuuse_update(use, NULL) < 0)
        return;
    struct other *others = NULL;
    size_t nothers = 0;
    for (size_t i = 0; i < use->nprocesses; i++) {
        const struct pin_cpuuse_process *process = &use->processes[i];
        if (pin_cpuuse_percent(use, process->own + process->children) == 0 ||
            pin_cpuuse_descends(use, process->pid, getpid()))
            continue;
        uid_t uid = pin_proc_owner(process->pid);
        if (uid == (uid_t)-1)
            continue;
        others = xgrow(others, nothers, sizeof *others);
        others[nothers] = (struct other){process, uid, xcalloc(ncpus, sizeof(int64_t))};
        pin_cpuuse_locate(process, others[nothers++].by_cpu, ncpus, NULL);
    }
    for (size_t i = 0; i < nlosers; i++)
        blame(&losers[i], others, nothers, ncpus);
    for (size_t i = 0; i < nothers; i++)
        free(others[i].by_cpu);
    free(others);
}

static json_object *taker_to_json(const struct taker *taker)
{
    json_object *pids = json_object_new_array();
    for (size_t i = 0; i < taker->npids; i++)
        pin_json_append(&pids, pin_json_int(taker->pids[i]));
    return PIN_OBJECT({"command", pin_json_text(taker->command)},
                      {"user", pin_json_text(pin_user_name(taker->uid).text)}, {"pids", pids},
                      {"more_pids", pin_json_bool(taker->has_more_pids)},
                      {"ms", pin_json_int(taker->taken / NS_PER_MS)});
}

json_object *takers_to_json(struct takers *takers)
{
    if (takers->count == 0)
        return NULL;
    qsort(takers->items, takers->count, sizeof *takers->items, most_taken_first);
    json_object *all = json_object_new_array();
    for (size_t i = 0; i < MIN(takers->count, MOST_SENT); i++)
        pin_json_append(&all, taker_to_json(&takers->items[i]));
    return must(all);
}
