#include "daemon/host/memory_report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/host/foreign.h"
#include "daemon/ledger/kept.h"
#include "daemon/ledger/memory_room.h"
#include "libpin/sys/proc.h"

enum { MOST_NAMED = 3 };

static const char *const bound_names[] = {
    [BOUND_HOST] = "this node's",
    [BOUND_NODES] = "its NUMA nodes'",
    [BOUND_CGROUP] = "its cgroup's",
    [BOUND_ENCLOSURE] = "the enclosing job's",
};

int memory_check(struct ledger *ledger, struct claim *claim, struct pin_error *err)
{
    int64_t needed = pin_request_memory(&claim->request);
    if (needed == 0)
        return 0;
    memory_look_enough_for(ledger, claim);
    struct memory_bound bound = memory_smallest(ledger, claim);
    if (bound.memory.total == 0 && !ledger->topo->pretend)
        return pin_fail(err, PIN_SYSTEM, "pind cannot read /proc/meminfo");
    if (bound.kind == BOUND_HOST && !ledger->topo->pretend)
        bound.memory.total -= bound.memory.total / 100; /* the kernel always keeps more than that */
    if (needed <= bound.memory.total)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "the job claims %s of memory here, which can never fit into %s %s; claim less, "
                    "or %s",
                    pin_size_text(needed).text, bound_names[bound.kind],
                    pin_size_text(bound.memory.total).text,
                    bound.kind >= BOUND_CGROUP ? "raise that limit" : "use more hosts");
}

struct sentence {
    char *text;
    size_t size;
    const char *separator;
};

PIN_PRINTF(2, 3) static void add(struct sentence *sentence, const char *format, ...)
{
    char item[256];
    va_list args;
    va_start(args, format);
    vsnprintf(item, sizeof item, format, args);
    va_end(args);
    size_t used = strlen(sentence->text);
    snprintf(sentence->text + used, sentence->size - used, "%s%s", sentence->separator, item);
    sentence->separator = ", ";
}

/* Returns how much of their claims they use. */
static int64_t add_holders(struct sentence *sentence, const struct ledger *ledger,
                           const struct memory_bound *bound)
{
    size_t count = 0;
    int64_t used = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (!memory_counts_in(ledger, holder, bound))
            continue;
        used += holder->memory.used;
        if (count++ < MOST_NAMED)
            add(sentence, "job %s (%s, %.30s%s) with %s", holder->job,
                pin_user_name(holder->uid).text, holder->command,
                claim_is_stopped(holder) ? ", stopped" : "",
                pin_size_text(pin_request_memory(&holder->request)).text);
    }
    if (count > MOST_NAMED)
        add(sentence, "%zu more", count - MOST_NAMED);
    return used;
}

static void add_earlier_waiters(struct sentence *sentence, const struct ledger *ledger,
                                const struct claim *waiter, const struct memory_bound *bound)
{
    const struct claim *ahead;
    TAILQ_FOREACH (ahead, &ledger->waiting, link) {
        if (ahead == waiter || !ahead->first_of_user)
            break;
        if (memory_counts_in(ledger, ahead, bound) &&
            kept_memory_for(ledger, ahead, waiter, pin_now()))
            add(sentence, "job %s (%s, %.30s) ahead in the queue", ahead->job,
                pin_user_name(ahead->uid).text, ahead->command);
    }
}

static void add_other_use(struct sentence *sentence, const struct ledger *ledger,
                          const struct memory_bound *bound, int64_t bytes)
{
    struct memory_user largest = memory_largest_user(ledger, bound->cgroup);
    struct pin_proc info;
    add(sentence, "%s in use without a claim", pin_size_text(bytes).text);
    if (largest.bytes >= bytes / 16 && pin_proc_read(largest.pid, &info) == 0)
        add(sentence, "of which %s (pid %d, %s) holds %s", info.command, largest.pid,
            foreign_user_name(largest.pid).text, pin_size_text(MIN(largest.bytes, bytes)).text);
    else
        add(sentence, "perhaps by files in /dev/shm");
}

void memory_explain_wait(const struct ledger *ledger, const struct claim *waiter, char *text,
                         size_t size)
{
    if (memory_fits(ledger, waiter, pin_now()))
        return;
    struct memory_bound bound = memory_tightest(ledger, waiter, pin_now());
    int64_t needed = pin_request_memory(&waiter->request);
    snprintf(text, size, "needs %s of memory, and %s of %s %s is free", pin_size_text(needed).text,
             pin_size_text(bound.room).text, bound_names[bound.kind],
             pin_size_text(bound.memory.total).text);
    struct sentence sentence = {text, size, "; in the way: "};
    int64_t claimed_use = add_holders(&sentence, ledger, &bound);
    add_earlier_waiters(&sentence, ledger, waiter, &bound);
    int64_t other_use = bound.memory.total - bound.memory.available - claimed_use;
    if (other_use >= needed - bound.room) /* it would fit without that */
        add_other_use(&sentence, ledger, &bound, other_use);
    pin_make_printable(text);
}

json_object *memory_status(const struct ledger *ledger)
{
    struct pin_memory host = memory_of_host(ledger->topo);
    int64_t claimed = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (memory_counts_in(ledger, holder, &(struct memory_bound){.kind = BOUND_HOST}))
            claimed += pin_request_memory(&holder->request);
    }
    return PIN_OBJECT({"total", pin_json_int(host.total)},
                      {"available", pin_json_int(host.available)},
                      {"claimed", pin_json_int(claimed)});
}

json_object *memory_survey(struct ledger *ledger, struct claim *claim)
{
    memory_look_for(ledger, claim);
    return PIN_OBJECT({"total", pin_json_int(memory_smallest(ledger, claim).memory.total)},
                      {"available", pin_json_int(memory_tightest(ledger, claim, pin_now()).room)});
}

void memory_put_claimed(json_object **entry, const struct claim *claim)
{
    int64_t bytes = 0;
    for (; claim; claim = claim->granted ? ledger_next_of_sweep(claim) : NULL)
        bytes += pin_request_memory(&claim->request);
    if (bytes > 0)
        pin_json_put(entry, "memory", pin_json_int(bytes));
}
