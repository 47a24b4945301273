#include "launcher/reach/starter.h"

#include <stdlib.h>

#include "launcher/reach/callback.h"
#include "launcher/reach/step.h"

struct starters {
    struct event_base *base;
    const struct start_settings *settings;
    struct invitation_calls calls;
    const struct batch_starter *batch; /* or NULL */
    void *batch_state;
    struct callback_port *port; /* NULL unless agents are invited */
    struct port_range ports;
    struct step **steps;
    size_t nsteps;
    struct strings variables;
};

struct starters *starters_create(struct event_base *base, const struct start_settings *settings,
                                 struct invitation_calls calls)
{
    const struct batch_starter *batch = settings->batch_starter;
    void *state = batch ? batch->create(base, settings) : NULL;
    struct starters *starters = xcalloc(1, sizeof *starters);
    *starters = (struct starters){base,
                                  settings,
                                  calls,
                                  state ? batch : NULL,
                                  .batch_state = state,
                                  .ports = settings->ports};
    if (starters_inviter(starters))
        starters->port = callback_port_create(base, &starters->ports);
    return starters;
}

void starters_destroy(struct starters *starters, int64_t deadline)
{
    for (size_t i = 0; i < starters->nsteps; i++)
        step_destroy(starters->steps[i], deadline);
    if (starters->batch)
        starters->batch->destroy(starters->batch_state);
    callback_port_destroy(starters->port);
    strings_clear(&starters->variables);
    free(starters->steps);
    free(starters);
}

const char *starters_inviter(const struct starters *starters)
{
    return starters->batch ? starters->batch->name : starters->settings->inviter;
}

struct port_range starters_ports(const struct starters *starters)
{
    return starters->ports;
}

void starters_expect(struct starters *starters, const struct strings *hosts, bool with_own)
{
    if (!starters->batch || !starters->batch->step || hosts->count == 0)
        return;
    if (starters->batch->ports)
        starters->ports = starters->batch->ports();
    struct step_settings settings = {.base = starters->base,
                                     .start = starters->settings,
                                     .batch_state = starters->batch_state,
                                     .port = starters->port,
                                     .calls = &starters->calls,
                                     .variables = with_own ? &starters->variables : NULL};
    starters->steps = xgrow(starters->steps, starters->nsteps, sizeof *starters->steps);
    starters->steps[starters->nsteps++] = step_start(&settings, hosts);
}

void starters_invite(struct starters *starters, const struct invitation *invitation)
{
    if (starters->batch && starters->batch->spawn)
        starters->batch->spawn(starters->batch_state, invitation, &starters->calls);
    for (size_t i = starters->nsteps; i-- > 0 && !step_invite(starters->steps[i], invitation);)
        continue;
}

const struct strings *starters_variables(const struct starters *starters)
{
    return &starters->variables;
}

bool starters_have_process(const struct starters *starters, pid_t pid)
{
    for (size_t i = 0; i < starters->nsteps; i++) {
        if (step_pid(starters->steps[i]) == pid)
            return true;
    }
    const struct batch_starter *batch = starters->batch;
    return batch && batch->has_process && batch->has_process(starters->batch_state, pid);
}

struct attempt *attempt_begin(struct starters *starters, const char *host,
                              const struct start_calls *calls, void *context)
{
    struct attempt_settings settings = {starters->base, starters->settings, starters->port,
                                        starters_inviter(starters)};
    return attempt_create(settings, host, calls, context);
}
