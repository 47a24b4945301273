#include "pinctl/doctor/books.h"

#include <stdlib.h>
#include <string.h>

#include "libpin/client/client.h"
#include "libpin/sys/proc.h"
#include "pinctl/node.h"

/* A rank, the agent, the head: Ctrl-Z stops the first and the last. */
enum { GENERATIONS_TO_HEAD = 2 };

static void add_if_stopped(struct holding *holding, pid_t pid)
{
    struct pin_proc info;
    if (pin_proc_read(pid, &info) == 0 && info.state == 'T')
        holding->sleepers[holding->nsleepers++] = pid;
}

static void find_sleepers(struct holding *holding)
{
    for (size_t i = 0; i < holding->nranks; i++)
        add_if_stopped(holding, holding->ranks[i].pid);
    holding->uid = pin_proc_owner(holding->sleepers[0]);
    pid_t ancestor = holding->sleepers[0];
    for (int i = 0; i < GENERATIONS_TO_HEAD; i++) {
        ancestor = pin_proc_parent(ancestor);
        add_if_stopped(holding, ancestor);
    }
}

static void read_ranks(struct holding *holding, json_object *job, struct pin_error *err)
{
    size_t count = pin_get_length(job, "ranks", err);
    holding->ranks = calloc(count + 1, sizeof *holding->ranks);
    holding->sleepers = calloc(count + GENERATIONS_TO_HEAD, sizeof *holding->sleepers);
    if (!holding->ranks || !holding->sleepers) {
        pin_fail_memory(err);
        return;
    }
    for (; holding->nranks < count; holding->nranks++) {
        json_object *rank = pin_get_item(job, "ranks", holding->nranks);
        holding->ranks[holding->nranks] = (struct held_rank){
            (int)pin_get_int(rank, "rank", INT32_MAX, err),
            (pid_t)pin_get_int(rank, "pid", INT32_MAX, err), pin_get_text(rank, "cpus", err)};
    }
    if (holding->stopped)
        find_sleepers(holding);
}

static void read_holdings(struct sample *sample, struct pin_error *err)
{
    size_t count = pin_get_length(sample->status, "jobs", err);
    if (!(sample->holdings = calloc(count + 1, sizeof *sample->holdings))) {
        pin_fail_memory(err);
        return;
    }
    for (; sample->nholdings < count; sample->nholdings++) {
        json_object *job = pin_get_item(sample->status, "jobs", sample->nholdings);
        struct holding *holding = &sample->holdings[sample->nholdings];
        *holding = (struct holding){
            .id = pin_get_text(job, "job", err),
            .user = pin_get_text(job, "user", err),
            .command = pin_get_text(job, "command", err),
            .cpus = pin_get_set(job, "cpus", err),
            .seconds = pin_get_int(job, "seconds", INT64_MAX, err),
            .reservation = pin_get_bool(job, "reservation", err),
            .stopped = pin_get_bool(job, "stopped", err),
        };
        read_ranks(holding, job, err);
    }
}

static void read_core(struct sample *sample, json_object *core, struct pin_error *err)
{
    const char *state = pin_get_text(core, "state", err);
    bool reserved = strcmp(state, node_looks[NODE_RESERVED].name) == 0;
    if (reserved)
        node_add_cpus(sample->reserved, core, err);
    if (pin_get_bool(core, "drained", err))
        node_add_cpus(sample->drained, core, err);
    else if (reserved ? pin_get_length(core, "foreign", err) == 0
                      : strcmp(state, node_looks[NODE_FREE].name) == 0)
        node_add_cpus(sample->vacant, core, err);
}

int books_read(struct sample *sample, struct pin_error *err)
{
    struct pin_reply reply;
    if (pin_call(PIN_REQUEST("status", {0}), &reply, err) == 0)
        sample->status = json_object_get(reply.body);
    pin_reply_clear(&reply);
    if (!sample->status)
        return -1;
    *err = (struct pin_error){0};
    sample->pretend = pin_get_bool(pin_get(sample->status, "daemon"), "pretend", err);
    sample->system = pin_get_bool(pin_get(sample->status, "daemon"), "system", err);
    read_holdings(sample, err);
    for (size_t i = 0; i < pin_get_length(sample->status, "cores", err); i++)
        read_core(sample, pin_get_item(sample->status, "cores", i), err);
    return err->code ? -1 : 0;
}

const struct holding *books_job_of(const struct sample *sample, pid_t pid,
                                   const struct held_rank **rank)
{
    for (size_t j = 0; j < sample->nholdings; j++) {
        const struct holding *holding = &sample->holdings[j];
        for (size_t i = 0; i < holding->nranks; i++) {
            if (holding->ranks[i].pid == pid) {
                *rank = &holding->ranks[i];
                return holding;
            }
        }
    }
    return NULL;
}
