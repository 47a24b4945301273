/* The tasks of a step, from their call to the head until they are handed their invitations. */
#pragma once

#include "launcher/reach/step.h"

/* `own_host` is the one of `hosts` that gives settings->variables, or NULL. `settled` is called
 * once, when no task is awaited any more. */
struct step_tasks *step_tasks_create(const struct step_settings *settings,
                                     const struct strings *hosts, const char *own_host,
                                     void (*settled)(void *context), void *context);
void step_tasks_destroy(struct step_tasks *tasks); /* those that still wait then exit */

/* Puts what the tasks need to call the head into the command's environment. */
void step_tasks_export(const struct step_tasks *tasks, struct strings *env);

/* As step_invite(). */
bool step_tasks_invite(struct step_tasks *tasks, const struct invitation *invitation);

/* One task, or all that have not called, never will. `why` gives the cause and the cure. */
void step_tasks_lose_one(struct step_tasks *tasks, const char *why);
void step_tasks_lose_rest(struct step_tasks *tasks, const char *why);

bool step_tasks_any_called(const struct step_tasks *tasks);
