/* The task that a slot is running: what it is started with, its time limit and its outcome. */
#ifndef PINRUN_AGENT_SHIFT_H
#define PINRUN_AGENT_SHIFT_H

#include "launcher/agent/supervisor.h"
#include "launcher/task.h"

struct shift {
    /* For all the slot's tasks. */
    const struct part *part;
    const struct cores *cores;
    struct pin_domain whole; /* of all its ranks together */
    struct strings env;
    struct supervisor supervisor;
    struct event *over, *deadline;
    bool has_disowned; /* processes live on below the slot, which can thus run no other task */

    char subject[32];
    struct outcome outcome;
    int64_t began;
    int ended_by; /* the signal with which pinrun told it to end, or 0 */
    bool has_failed, is_overdue;
};

/* Call it once the cores are granted. It binds the caller to them. `over` is made active after each
 * task, when nothing of it is left and the head has been told. */
void shift_init(struct shift *shift, const struct part *part, struct cores *cores,
                struct event *over);

void shift_start(struct shift *shift, const struct task *task);
bool shift_is_busy(const struct shift *shift);
void shift_signal(struct shift *shift, int signal);

/* Kills whatever the task still has running. */
void shift_clear_away(struct shift *shift);

#endif
