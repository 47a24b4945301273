/* One look at the stacks of some processes. The agent only stops their threads and reads their
 * registers. The rest is left to a child (unwind/unwinder.h), so that a slow file system or a
 * malformed program costs the job nothing. */
#pragma once

#include "launcher/util/loop.h"

struct stack_capture;

/* Takes over `request`, the unwinder's without its processes. `done` gets the same request, and
 * takes over the unwinder's answer; the capture is then destroyed. */
typedef void stack_capture_handler(json_object *request, json_object *answer);
struct stack_capture *stack_capture_create(struct event_base *base, json_object *request,
                                           stack_capture_handler *done);

/* Stops a process. `owner`, which is taken over, is its entry in the request so far. If `crashed`
 * is one of its threads, only that is looked at, and none goes on before `done` has been called. */
void stack_capture_add(struct stack_capture *capture, pid_t process, pid_t crashed,
                       json_object *owner);

/* Processes can be added until `delay` has passed, and for as long as it is then gathering. */
void stack_capture_start(struct stack_capture *capture, int64_t delay);

/* The one that holds crashed threads and can take more, or NULL. */
struct stack_capture *stack_capture_of_crashes(void);

/* Ends each capture with an answer that holds no stack. */
void stack_captures_cancel(void);
