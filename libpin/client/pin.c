/* The public client of pin.h. */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/client/ask.h"
#include "libpin/client/gpu_env.h"
#include "libpin/client/gpu_status.h"
#include "libpin/sys/proc.h"

enum { MAX_VARIABLES = 8 };

struct variable {
    const char *name;
    char *value; /* NULL if it is not set */
};

struct pin_claim {
    struct pin_group group;
    struct pin_request request; /* its allowed set is the caller's mask before binding */
    struct pin_ask ask;
    char job[PIN_NAME_SIZE];
    char *cpus;
    struct variable before[MAX_VARIABLES]; /* those that pin_bind() has changed */
    size_t nchanged;
};

/* Makes the request ask for what it would need beside one of this process's earlier claims. */
static int add_holder(struct pin_request *request, json_object *holder, struct pin_error *err)
{
    hwloc_bitmap_t cpus = pin_get_set(holder, "cpus", NULL);
    hwloc_bitmap_t gpus = pin_get_set(holder, "gpus", NULL);
    bool failed = !cpus || !gpus || pin_set_add(request->excluded, cpus) < 0;
    if (!failed && request->groups->gpus)
        request->groups->gpus += (size_t)hwloc_bitmap_weight(gpus);
    if (request->memory)
        request->memory += pin_get_int(holder, "memory", PIN_MAX_MEMORY, NULL);
    hwloc_bitmap_free(cpus);
    hwloc_bitmap_free(gpus);
    return failed ? pin_fail_memory(err) : 0;
}

static int add_own(struct pin_request *request, const char *job, struct pin_error *err)
{
    json_object *status = pin_call_status(err);
    int result = status ? 0 : -1;
    for (size_t i = 0; result == 0 && i < pin_get_length(status, "jobs", NULL); i++) {
        json_object *holder = pin_get_item(status, "jobs", i);
        if (strcmp(pin_get_text(holder, "job", NULL), job) == 0)
            result = add_holder(request, holder, err);
    }
    json_object_put(status);
    return result;
}

/* While a process's only thread waits, there is none to release its other claims. */
static int refuse_deadlock(const pin_claim_t *claim, struct pin_error *err)
{
    struct pin_proc self;
    if (pin_get_bool(claim->ask.reply.body, "holds_nothing", NULL) ||
        pin_proc_read(getpid(), &self) < 0 || self.nthreads > 1)
        return 0;
    struct pin_group group = claim->group;
    struct pin_request rest = claim->request;
    rest.groups = &group;
    struct pin_ask ask;
    struct pin_error refusal;
    pin_ask_init(&ask);
    ask.request = &rest;
    rest.excluded = hwloc_bitmap_alloc();
    int result = rest.excluded ? add_own(&rest, claim->job, err) : pin_fail_memory(err);
    if (result == 0 && !hwloc_bitmap_iszero(rest.excluded) && pin_ask_preview(&ask, &refusal) < 0 &&
        refusal.code == PIN_INVALID)
        result = pin_fail(err, PIN_FULL,
                          "this process would wait for ever for what it holds itself; release its "
                          "claim on CPUs %s first",
                          pin_set_text(rest.excluded).text);
    pin_ask_release(&ask);
    hwloc_bitmap_free(rest.excluded);
    return result;
}

static int await_grant(pin_claim_t *claim, struct pin_error *err)
{
    struct pin_ask *ask = &claim->ask;
    bool is_checked = false;
    while (pin_ask_claim(ask, err) == 0) {
        struct pin_error refusal;
        if (ask->granted)
            return 0;
        if (!is_checked && !ask->delayed) {
            is_checked = refuse_deadlock(claim, &refusal) == 0;
            if (!is_checked && refusal.code != PIN_UNREACHABLE)
                return pin_fail(err, refusal.code, "%s", refusal.text);
        }
        poll(&(struct pollfd){.fd = pin_ask_fd(ask), .events = POLLIN}, 1, ask->again_ms);
    }
    return -1;
}

static int acquire(pin_claim_t *claim, struct pin_error *err)
{
    if (!claim->request.allowed || pin_affinity_get(0, claim->request.allowed) < 0)
        return pin_fail_errno(err, "cannot read the CPU mask");
    if (claim->group.gpus && pin_gpus_describe("", &claim->request, environ, err) < 0)
        return -1;
    if (await_grant(claim, err) < 0)
        return -1;
    pin_ask_started(&claim->ask, (pid_t[]){getpid()});
    if (hwloc_bitmap_list_asprintf(&claim->cpus, claim->ask.placement.cpus) < 0)
        return pin_fail_memory(err);
    return 0;
}

pin_claim_t *pin_claim(unsigned ncores, unsigned flags, struct pin_error *err)
{
    return pin_claim_with(ncores, 0, 0, flags, err);
}

pin_claim_t *pin_claim_with(unsigned ncores, uint64_t memory, unsigned ngpus, unsigned flags,
                            struct pin_error *err)
{
    if (ncores == 0 || ncores > PIN_MAX_CPUS || (flags & ~(unsigned)PIN_WAIT)) {
        pin_fail(err, PIN_INVALID, "pin_claim() takes 1 to %d cores, and the flags 0 or PIN_WAIT",
                 PIN_MAX_CPUS);
        return NULL;
    }
    if (memory > PIN_MAX_MEMORY || ngpus > PIN_MAX_DEVICES) {
        pin_fail(err, PIN_INVALID, "pin_claim_with() takes up to %s of memory, and up to %d GPUs",
                 pin_size_text(PIN_MAX_MEMORY).text, PIN_MAX_DEVICES);
        return NULL;
    }
    pin_claim_t *claim = pin_calloc(1, sizeof *claim, err);
    if (!claim)
        return NULL;
    pin_job_id(claim->job);
    claim->group = (struct pin_group){.nranks = 1, .width = ncores, .gpus = ngpus};
    claim->request = (struct pin_request){.groups = &claim->group,
                                          .ngroups = 1,
                                          .crowding = PIN_CROWDING_REFUSE,
                                          .memory = (int64_t)memory,
                                          .allowed = hwloc_bitmap_alloc()};
    pin_ask_init(&claim->ask);
    claim->ask.job = claim->job;
    claim->ask.command = program_invocation_name;
    claim->ask.request = &claim->request;
    claim->ask.when_full = flags & PIN_WAIT ? PIN_WHEN_FULL_WAIT : PIN_WHEN_FULL_FAIL;
    claim->ask.nonblocking = flags & PIN_WAIT;
    if (acquire(claim, err) == 0)
        return claim;
    pin_release(claim);
    return NULL;
}

const char *pin_cpus(const pin_claim_t *claim)
{
    return claim->cpus;
}

static int put_variable(const char *name, const char *value)
{
    return value ? setenv(name, value, 1) : unsetenv(name);
}

static int change_variable(void *context, const char *name, const char *value)
{
    pin_claim_t *claim = context;
    const char *old = getenv(name);
    char *copy = NULL;
    if (claim->nchanged == MAX_VARIABLES || (old && !(copy = strdup(old))))
        return -1;
    claim->before[claim->nchanged++] = (struct variable){name, copy};
    return put_variable(name, value);
}

static void restore_variables(pin_claim_t *claim)
{
    while (claim->nchanged > 0) {
        struct variable *variable = &claim->before[--claim->nchanged];
        put_variable(variable->name, variable->value);
        free(variable->value);
    }
}

int pin_bind(pin_claim_t *claim, struct pin_error *err)
{
    const struct pin_placement *placement = &claim->ask.placement;
    struct pin_gpu_list gpus = {0};
    pin_gpu_list_add(&gpus, placement->domains->gpus, PIN_MAX_DEVICES);
    if (claim->group.gpus && claim->nchanged == 0 &&
        pin_gpus_export(placement->gpu_vendor, &gpus, environ, change_variable, claim) < 0) {
        restore_variables(claim);
        return pin_fail_memory(err);
    }
    if (!claim->ask.pretend && pin_affinity_set(0, placement->cpus) < 0)
        return pin_fail_errno(err, "cannot bind to CPUs %s", claim->cpus);
    return 0;
}

/* Allocates nothing, so that no thread stays on cores that it gives back. */
static void unbind(const pin_claim_t *claim)
{
    struct pin_mask own = {0}, claimed = {0};
    pin_mask_from_set(&claimed, claim->ask.placement.cpus);
    if (sched_getaffinity(0, sizeof own.words, (cpu_set_t *)own.words) == 0 &&
        memcmp(own.words, claimed.words, sizeof own.words) == 0)
        pin_affinity_set(0, claim->request.allowed);
}

void pin_release(pin_claim_t *claim)
{
    if (!claim)
        return;
    if (claim->ask.granted && !claim->ask.pretend)
        unbind(claim);
    restore_variables(claim);
    pin_ask_release(&claim->ask);
    claim->request.groups = NULL; /* the group owns nothing */
    claim->request.ngroups = 0;
    pin_request_clear(&claim->request);
    free(claim->cpus);
    free(claim);
}

char *pin_status_json(struct pin_error *err)
{
    json_object *status = pin_call_status(err);
    if (pin_status_add_gpu_use(status, PIN_CALL_TIMEOUT_MS, err) < 0) {
        json_object_put(status);
        return NULL;
    }
    const char *line = pin_json_line(status);
    char *text = line ? strdup(line) : NULL;
    if (status && !text)
        pin_fail_memory(err);
    json_object_put(status);
    return text;
}
