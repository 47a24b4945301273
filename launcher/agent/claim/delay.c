#include "launcher/agent/claim/delay.h"

#include "libpin/sys/proc.h"

enum { BEFORE_WAIT_TIMEOUT_MS = 1000, FOR_BUSY_DAEMON_MS = 60000 };

bool delay_needs_claim(const struct job *job, const struct pin_ask *ask)
{
    if (pin_request_ngpus(ask->request) > 0 || job->mem_per_rank > 0 ||
        pin_get(ask->turn, "detached"))
        return true;
    return !job->floating &&
           (job->when_full == PIN_WHEN_FULL_WAIT || job->when_full == PIN_WHEN_FULL_FAIL ||
            job->wait_timeout != NO_LIMIT);
}

/* Such a daemon is slow and not hung, as when it has inherited nice 19 on a full node. */
static bool is_runnable(const struct pin_ask *ask)
{
    struct pin_proc daemon;
    pid_t pid = pin_daemon_pid(ask->pending);
    return pid > 0 && pin_proc_read(pid, &daemon) == 0 && daemon.state == 'R';
}

enum delay_verdict delay_judge(const struct job *job, const struct pin_ask *ask)
{
    int64_t elapsed = pin_now() - ask->delayed_since;
    int64_t patience = job->wait_timeout == NO_LIMIT ? PIN_CALL_TIMEOUT_MS : BEFORE_WAIT_TIMEOUT_MS;
    if (elapsed < patience && ask->delay.code != PIN_FULL)
        return DELAY_IS_SHORT;
    bool is_slow = elapsed < FOR_BUSY_DAEMON_MS && is_runnable(ask);
    bool is_queued = ask->reply.fds[PIN_FD_LIFELINE] >= 0;
    if (job->when_full == PIN_WHEN_FULL_FAIL && delay_needs_claim(job, ask) && !is_queued)
        return is_slow ? DELAY_IS_SHORT : DELAY_FAIL;
    return is_slow || ask->heard || delay_needs_claim(job, ask) ? DELAY_WAIT : DELAY_UNCLAIMED;
}

struct event *delay_ask_again(struct event_base *base, const struct pin_ask *ask,
                              event_handler *handler, void *context)
{
    int fd = pin_ask_fd(ask);
    struct event *event = watch_once(base, fd, fd < 0 ? 0 : EV_READ, handler, context);
    timer_start(event, ask->again_ms);
    return event;
}
