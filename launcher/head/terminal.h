/* Lending the head's terminal to the rank that --pty names. A process has one, so its state is
 * here.
 *
 * On the head's host the rank *shares* it: the rank joins the head's process group, and is in all
 * ways a command that the user's shell has started (job_control.h). On another host the rank has a
 * pty, and the head *relays* keys, screen and size (keyboard.h). Either way the job stops when that
 * rank does.
 */
#pragma once

#include "launcher/head/ending.h"
#include "launcher/job/plan.h"

/* Just before the launch. Adds the terminal to the layout, if a rank is to have it, and returns
 * whether stdin goes with it. */
bool terminal_lend(struct event_base *base, const struct job *job, const struct plan *plan,
                   struct ending *ending, json_object **layout);

/* Sees the frames of the world that terminal_lend() was called for. */
void terminal_receive(const struct frame *frame);

/* Around a stop of the head. */
void terminal_suspend(void);
void terminal_resume(void);

/* Gives the user the terminal back as it was. */
void terminal_take_back(void);

/* Whether SIGINT killed the rank that had it. */
bool terminal_was_interrupted(void);
