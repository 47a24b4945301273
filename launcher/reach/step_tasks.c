#include "launcher/reach/step_tasks.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/reach/callback.h"
#include "launcher/reach/starter.h"

/* An admitted connection, until it has said which task it is. */
struct caller {
    LIST_ENTRY(caller) link;
    struct step_tasks *tasks;
    struct event *readable;
    struct evbuffer *text;
};

struct task {
    char *name;
    enum { TASK_AWAITED, TASK_WAITING, TASK_GONE } state;
    int fd; /* while it is waiting */
    uint32_t host;
    char *address, *ticket; /* of its invitation; no ticket if it has none yet */
};

struct step_tasks {
    struct step_settings settings;
    struct task *items, *own;
    size_t count, ncalled, nlost;
    struct ticket *ticket; /* NULL once no task is awaited */
    LIST_HEAD(, caller) callers;
    char *failure; /* of the tasks that were lost */
    struct event *answer;
    void (*settled)(void *);
    void *context;
};

static void send_invitation(struct task *task)
{
    char *own = task->address ? NULL : callback_address_of(task->fd, false);
    char *text = xformat("%s,%s", task->address ?: own ?: "localhost", task->ticket);
    send(task->fd, text, strlen(text), MSG_NOSIGNAL);
    free(text);
    free(own);
    pin_close(&task->fd);
}

static void answer_invitations(void *context)
{
    struct step_tasks *tasks = context;
    const struct invitation_calls *calls = tasks->settings.calls;
    if (tasks->ticket && tasks->own && tasks->own->state == TASK_AWAITED)
        return;
    for (struct task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        bool has_called = task->state == TASK_WAITING;
        if (!task->ticket || task->state == TASK_GONE || (!has_called && tasks->ticket))
            continue;
        task->state = TASK_GONE;
        if (has_called)
            send_invitation(task);
        else
            calls->refused(calls->context, task->host, tasks->failure,
                           tasks->settings.start->batch_starter->is_optional);
    }
}

static void caller_destroy(struct caller *caller)
{
    LIST_REMOVE(caller, link);
    event_close(&caller->readable);
    evbuffer_free(caller->text);
    free(caller);
}

static void stop_admitting(struct step_tasks *tasks)
{
    ticket_destroy(tasks->ticket);
    tasks->ticket = NULL;
    for (struct caller *caller = LIST_FIRST(&tasks->callers), *next; caller; caller = next) {
        next = LIST_NEXT(caller, link);
        caller_destroy(caller);
    }
}

static void take_stock(struct step_tasks *tasks)
{
    event_active(tasks->answer, EV_TIMEOUT, 0);
    if (tasks->ncalled + tasks->nlost < tasks->count)
        return;
    stop_admitting(tasks);
    tasks->settled(tasks->context);
}

static void lose(struct step_tasks *tasks, size_t count, const char *why)
{
    if (!tasks->ticket)
        return;
    tasks->failure = tasks->failure ?: xstrdup(why);
    tasks->nlost += count;
    take_stock(tasks);
}

void step_tasks_lose_one(struct step_tasks *tasks, const char *why)
{
    lose(tasks, 1, why);
}

void step_tasks_lose_rest(struct step_tasks *tasks, const char *why)
{
    lose(tasks, tasks->count, why);
}

bool host_is_alias(const char *one, const char *other)
{
    size_t length = MIN(strcspn(one, "."), strcspn(other, "."));
    return strncasecmp(one, other, length) == 0 && !isalnum((unsigned char)one[length]) &&
           !isalnum((unsigned char)other[length]);
}

static struct task *find_awaited(const struct step_tasks *tasks, const char *name)
{
    struct task *best = NULL;
    for (struct task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        if (task->state == TASK_AWAITED && strcasecmp(task->name, name) == 0)
            return task;
        if (task->state == TASK_AWAITED && host_is_alias(task->name, name) &&
            (!best || strlen(task->name) < strlen(best->name)))
            best = task;
    }
    return best;
}

static void keep_step_variables(const struct step_tasks *tasks, const struct strings *env)
{
    const char *pattern = tasks->settings.start->batch_starter->step_variables;
    for (size_t i = 0; i < env->count; i++) {
        if (fnmatch(pattern, env->items[i], FNM_EXTMATCH) == 0)
            env_put(tasks->settings.variables, env->items[i]);
    }
}

/* Takes over `fd`. */
static void identify(struct step_tasks *tasks, const char *host_name, const struct strings *env,
                     int fd)
{
    const char *variable = tasks->settings.start->batch_starter->host_variable;
    const char *name = (variable ? env_get(env, variable) : NULL) ?: host_name;
    struct task *task = find_awaited(tasks, name);
    if (!task) {
        char *why = xformat("a task of the batch job calls its host '%.100s', which the job's list "
                            "of hosts does not; give the hosts like names, or set PIN_RSH=ssh",
                            name);
        close(fd);
        step_tasks_lose_one(tasks, why);
        free(why);
        return;
    }
    task->state = TASK_WAITING;
    task->fd = fd;
    if (task == tasks->own)
        keep_step_variables(tasks, env);
    tasks->ncalled++;
    take_stock(tasks);
}

static void on_readable(void *context)
{
    struct caller *caller = context;
    struct step_tasks *tasks = caller->tasks;
    int fd = event_get_fd(caller->readable);
    ssize_t got = buffer_read(caller->text, fd);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    evbuffer_add(caller->text, "", 1);
    const char *at = buffer_bytes(caller->text), *end = at + evbuffer_get_length(caller->text);
    char *host_name = xstrdup(at);
    struct strings env = {0};
    while ((at += strlen(at) + 1) < end)
        strings_add(&env, at);
    event_drop(&caller->readable);
    caller_destroy(caller);
    identify(tasks, host_name, &env, fd);
    strings_clear(&env);
    free(host_name);
}

static void on_called(void *context, int fd, const char *version)
{
    struct step_tasks *tasks = context;
    if (strcmp(version, LINK_VERSION) != 0) {
        char *why = xformat(OTHER_VERSION, version);
        close(fd);
        step_tasks_lose_one(tasks, why);
        free(why);
        return;
    }
    struct caller *caller = xcalloc(1, sizeof *caller);
    *caller = (struct caller){.tasks = tasks,
                              .readable =
                                  watch_new(tasks->settings.base, fd, EV_READ, on_readable, caller),
                              .text = must(evbuffer_new())};
    event_add(caller->readable, NULL);
    LIST_INSERT_HEAD(&tasks->callers, caller, link);
}

struct step_tasks *step_tasks_create(const struct step_settings *settings,
                                     const struct strings *hosts, const char *own_host,
                                     void (*settled)(void *), void *context)
{
    struct step_tasks *tasks = xcalloc(1, sizeof *tasks);
    *tasks = (struct step_tasks){.settings = *settings,
                                 .items = xcalloc(hosts->count, sizeof *tasks->items),
                                 .count = hosts->count,
                                 .ticket = ticket_create(settings->port, on_called, tasks),
                                 .answer = timer_new(settings->base, answer_invitations, tasks),
                                 .settled = settled,
                                 .context = context};
    for (size_t i = 0; i < hosts->count; i++)
        tasks->items[i] = (struct task){.name = xstrdup(hosts->items[i]), .fd = -1};
    tasks->own = own_host ? find_awaited(tasks, own_host) : NULL;
    return tasks;
}

void step_tasks_destroy(struct step_tasks *tasks)
{
    stop_admitting(tasks);
    for (struct task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        pin_close(&task->fd);
        free(task->name);
        free(task->address);
        free(task->ticket);
    }
    event_drop(&tasks->answer);
    free(tasks->failure);
    free(tasks->items);
    free(tasks);
}

void step_tasks_export(const struct step_tasks *tasks, struct strings *env)
{
    const char *variable = tasks->settings.start->batch_starter->address_variable;
    char here[256], *ticket = ticket_text(tasks->ticket, tasks->settings.start->connect_timeout);
    gethostname(here, sizeof here);
    env_set(env, INVITATION_VARIABLE, "%s%s%s%s,%s,step", variable ? "$" : "", variable ?: "",
            variable ? " " : "", here, ticket);
    free(ticket);
}

bool step_tasks_invite(struct step_tasks *tasks, const struct invitation *invitation)
{
    for (struct task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        if (task->ticket || strcmp(task->name, invitation->name) != 0)
            continue;
        task->host = invitation->host;
        task->address = xstrdup_unless_empty(invitation->address);
        task->ticket = xstrdup(invitation->ticket);
        event_active(tasks->answer, EV_TIMEOUT, 0);
        return true;
    }
    return false;
}

bool step_tasks_any_called(const struct step_tasks *tasks)
{
    return tasks->ncalled > 0;
}
