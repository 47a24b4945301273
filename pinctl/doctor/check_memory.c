/* The check for processes whose memory keeps growing. */
#include <inttypes.h>

#include "pinctl/doctor/checks.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, HORIZON = 24 * HOUR };

/* All growth uses up the host's memory, and the growth under one limit uses up that. */
static int64_t seconds_left(const struct sample *sample, const struct memory_growth *growth)
{
    int64_t rate = 0;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct memory_growth *other = &sample->processes[i].growth;
        if (!growth->limit || other->limit == growth->limit)
            rate += other->rate;
    }
    return growth->room / MAX(rate, 1);
}

static struct phrase phrase_time(int64_t seconds)
{
    int64_t unit = seconds >= 2 * HOUR ? HOUR : seconds >= 2 * MINUTE ? MINUTE : 1;
    int64_t count = (seconds + unit / 2) / unit;
    return phrase("%" PRId64 " %s%s", count,
                  unit == HOUR     ? "hour"
                  : unit == MINUTE ? "minute"
                                   : "second",
                  PIN_PLURAL(count));
}

void check_growing(json_object **findings, const struct sample *sample)
{
    struct finding finding = {0};
    int64_t soonest = HORIZON;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        const struct memory_growth *growth = &process->growth;
        int64_t left = growth->rate > 0 ? seconds_left(sample, growth) : HORIZON;
        if (left >= HORIZON)
            continue;
        finding_add_evidence(
            &finding, process, "holds %s, and grows by %s a second; %s is left %s",
            pin_size_text(growth->size).text, pin_size_text(growth->rate).text,
            pin_size_text(growth->room).text,
            growth->limit ? phrase("of its cgroup's %s", pin_size_text(growth->limit).text).text
                          : "on the host");
        if (left < soonest)
            finding.command =
                phrase("%s SIZE PROGRAM",
                       process_is_rank(process) ? "pinrun --mem-per-rank" : "pinctl run --mem");
        soonest = MIN(soonest, left);
    }
    finding_report(
        findings, &finding, "growing", NULL,
        phrase("Memory keeps growing, and at this rate runs out in %s", phrase_time(soonest).text)
            .text,
        "A program that is only loading its data will stop growing. Unless it has claimed its "
        "memory, the kernel may otherwise kill another in its place. To claim it, or more:");
}
