#include "daemon/ledger/claim.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/ledger/width.h"
#include "libpin/client/details.h"
#include "libpin/sys/proc.h"

const char *const enforcement_names[] = {"none", "affinity", "cgroup", "batch", NULL};

bool claim_key_is_valid(const char *key)
{
    return strspn(key, "0123456789abcdef") == PIN_KEY_SIZE - 1 && !key[PIN_KEY_SIZE - 1];
}

static void read_name(char name[PIN_NAME_SIZE], json_object *message, const char *field,
                      struct pin_error *err)
{
    snprintf(name, PIN_NAME_SIZE, "%s", pin_get_text(message, field, err));
    pin_make_printable(name);
}

static int read_request(struct claim *claim, json_object *message, struct pin_error *err)
{
    const char *key = pin_get_text(message, "key", err);
    read_name(claim->job, message, "job", err);
    read_name(claim->command, message, "command", err);
    claim->when_full =
        (enum pin_when_full)pin_get_choice(message, "when_full", pin_when_full_names, err);
    turn_read(&claim->turn, message, err);
    claim->nranks = pin_get_length(message, "ranks", err);
    if (err->code || pin_request_from_json(&claim->request, pin_get(message, "request"), err) < 0)
        return -1;
    json_object *details = pin_get(message, "details");
    if (details && !(claim->details = pin_details_copy(details)))
        return pin_fail_memory(err);
    if (!claim_key_is_valid(key))
        return pin_fail(err, PIN_INVALID, "a key is %d hexadecimal digits", PIN_KEY_SIZE - 1);
    memcpy(claim->key, key, sizeof claim->key);
    if (claim->nranks == 0 || claim->nranks != pin_request_nranks(&claim->request))
        return pin_fail(err, PIN_INVALID, "the field 'ranks' must number each rank of the request");
    if (!(claim->ranks = calloc(claim->nranks, sizeof *claim->ranks)))
        return pin_fail_memory(err);
    for (size_t i = 0; i < claim->nranks; i++) {
        claim->ranks[i].rank = json_object_get_int(pin_get_item(message, "ranks", i));
        claim->ranks[i].pid = json_object_get_int(pin_get_item(message, "pids", i));
    }
    return 0;
}

static struct process_id process_from_json(json_object *json, struct pin_error *err)
{
    return (struct process_id){(pid_t)pin_get_int(json, "pid", INT_MAX, err),
                               pin_get_int(json, "started", INT64_MAX, err)};
}

static json_object *process_to_json(struct process_id process)
{
    return PIN_OBJECT({"pid", pin_json_int(process.pid)},
                      {"started", pin_json_int(process.started)});
}

static int read_reservation(struct claim *claim, json_object *json, struct pin_error *err)
{
    claim->reservation = true;
    claim->enforcement =
        (enum enforcement)pin_get_choice(json, "enforcement", enforcement_names, err);
    size_t count = pin_get_length(json, "entrants", err);
    if (!(claim->entrants = calloc(count + 1, sizeof *claim->entrants)))
        return pin_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        claim->entrants[claim->nentrants++] =
            process_from_json(pin_get_item(json, "entrants", i), err);
    return 0;
}

static int read_moves(struct claim *claim, json_object *record, struct pin_error *err)
{
    claim->moves = pin_get_int(record, "moves", INT64_MAX / 2, err);
    if (pin_get(record, "home"))
        claim->home = pin_get_set(record, "home", err);
    for (size_t i = 0; i < claim->nranks; i++) {
        int64_t width = json_object_get_int64(pin_get_item(record, "start_widths", i));
        claim->ranks[i].start_width = (size_t)MAX(MIN(width, PIN_MAX_CPUS), 0);
    }
    return err->code ? -1 : width_start(claim, err);
}

static int read_record(struct claim *claim, json_object *record, struct pin_error *err)
{
    if (read_request(claim, record, err) < 0)
        return -1;
    claim->uid = (uid_t)pin_get_int(record, "uid", UINT_MAX, err);
    claim->owner = process_from_json(pin_get(record, "owner"), err);
    claim->ticket = pin_get_int(record, "ticket", INT64_MAX / 2, err);
    claim->since = pin_get_int(record, "since", INT64_MAX / 2, err);
    claim->shared = pin_get_bool(record, "shared", err);
    json_object *reservation = pin_get(record, "reservation");
    if (reservation && read_reservation(claim, reservation, err) < 0)
        return -1;
    json_object *placement = pin_get(record, "placement");
    claim->granted = placement != NULL;
    if (err->code || (placement && pin_placement_from_json(&claim->placement, placement, err) < 0))
        return -1;
    if (placement && claim->placement.nranks != claim->nranks)
        return pin_fail(err, PIN_INVALID, "the placement does not match the ranks");
    return placement ? read_moves(claim, record, err) : 0;
}

struct claim *claim_new(struct pin_error *err)
{
    struct claim *claim = pin_calloc(1, sizeof *claim, err);
    if (claim)
        claim->locks = claim->notify_fd = -1;
    return claim;
}

static struct claim *create(int (*fill)(struct claim *, json_object *, struct pin_error *),
                            json_object *json, struct pin_error *err)
{
    err->code = PIN_OK;
    struct claim *claim = claim_new(err);
    if (!claim || fill(claim, json, err) == 0)
        return claim;
    claim_free(claim);
    return NULL;
}

struct claim *claim_from_request(json_object *message, struct pin_error *err)
{
    return create(read_request, message, err);
}

struct claim *claim_from_record(json_object *record, struct pin_error *err)
{
    return create(read_record, record, err);
}

void claim_free(struct claim *claim)
{
    if (!claim)
        return;
    pin_request_clear(&claim->request);
    pin_placement_clear(&claim->placement);
    hwloc_bitmap_free(claim->off_limits);
    hwloc_bitmap_free(claim->demand.cpus);
    hwloc_bitmap_free(claim->home);
    json_object_put(claim->details);
    free(claim->ranks);
    free(claim->entrants);
    free(claim->held_gpus.items);
    free(claim);
}

/* A set is as large as its highest number, however short its text. */
size_t claim_count_bytes(const struct claim *claim)
{
    const struct pin_request *request = &claim->request;
    size_t bytes = claim->nranks * sizeof *claim->ranks +
                   (request->gpus.count + request->ports.count) * sizeof *request->gpus.items +
                   pin_set_bytes(request->excluded) + pin_set_bytes(request->allowed) +
                   pin_set_bytes(request->allowed_mems);
    for (size_t v = 0; v < PIN_VENDORS; v++)
        bytes += pin_set_bytes(request->allowed_gpus[v]);
    for (size_t g = 0; g < request->ngroups; g++) {
        const struct pin_group *group = &request->groups[g];
        bytes += sizeof *group + pin_set_bytes(group->pool.numbers);
        for (size_t i = 0; i < group->nnamed; i++)
            bytes += sizeof *group->named + pin_set_bytes(group->named[i].numbers);
    }
    return bytes;
}

bool claim_holds_cores(const struct claim *claim)
{
    return !claim->request.floating;
}

bool claim_is_flexible(const struct claim *claim)
{
    const struct pin_request *request = &claim->request;
    for (size_t i = 0; request->takes_turns && i < request->ngroups; i++) {
        if (request->groups[i].width > 1 && pin_request_follows_use(request, &request->groups[i]))
            return true;
    }
    return request->divides;
}

size_t claim_most_cores(const struct claim *claim)
{
    return claim->parent ? SIZE_MAX : claim->request.most_cores ?: SIZE_MAX;
}

bool claim_is_suspended(const struct claim *claim)
{
    return claim->reservation && claim->is_idle;
}

bool claim_avoids_drains(const struct claim *claim)
{
    return !claim->parent && claim->enforcement != ENFORCEMENT_BATCH;
}

int claim_fit(struct claim *claim, const struct pin_topo *topo, hwloc_const_bitmap_t drained,
              struct pin_error *err)
{
    hwloc_bitmap_free(claim->off_limits);
    claim->off_limits = NULL;
    claim->fit_is_stale = true;
    claim->request.guess_limit = claim_is_flexible(claim);
    hwloc_const_bitmap_t excluded = claim->request.excluded;
    if (claim_avoids_drains(claim) && !hwloc_bitmap_iszero(drained) &&
        (!(claim->off_limits = hwloc_bitmap_dup(drained)) ||
         (excluded && hwloc_bitmap_or(claim->off_limits, drained, excluded) < 0)))
        return pin_fail_memory(err);
    struct pin_request request = claim_fitted_request(claim);
    struct pin_demand demand;
    int result = pin_demand(topo, &request, &demand, err);
    if (result < 0 && err->code == PIN_SYSTEM)
        return -1;
    hwloc_bitmap_free(claim->demand.cpus);
    claim->demand = demand;
    claim->fit_is_stale = false;
    return result;
}

struct pin_request claim_fitted_request(const struct claim *claim)
{
    struct pin_request request = claim->request;
    if (claim->off_limits)
        request.excluded = claim->off_limits;
    return request;
}

static json_object *reservation_to_json(const struct claim *claim)
{
    json_object *entrants = json_object_new_array();
    for (size_t i = 0; i < claim->nentrants; i++)
        pin_json_append(&entrants, process_to_json(claim->entrants[i]));
    return PIN_OBJECT({"enforcement", pin_json_text(enforcement_names[claim->enforcement])},
                      {"entrants", entrants});
}

static void put_moves(json_object **record, const struct claim *claim)
{
    json_object *widths = json_object_new_array();
    for (size_t i = 0; i < claim->nranks; i++)
        pin_json_append(&widths, pin_json_int(claim->ranks[i].start_width));
    pin_json_put(record, "moves", pin_json_int(claim->moves));
    pin_json_put(record, "start_widths", widths);
    pin_json_put(record, "home", pin_json_set(claim->home));
}

json_object *claim_to_record(const struct claim *claim)
{
    json_object *ranks = json_object_new_array(), *pids = json_object_new_array();
    for (size_t i = 0; i < claim->nranks; i++) {
        pin_json_append(&ranks, pin_json_int(claim->ranks[i].rank));
        pin_json_append(&pids, pin_json_int(claim->ranks[i].pid));
    }
    json_object *record = PIN_OBJECT(
        {"version", pin_json_int(CLAIM_RECORD_VERSION)}, {"key", pin_json_text(claim->key)},
        {"job", pin_json_text(claim->job)}, {"command", pin_json_text(claim->command)},
        {"uid", pin_json_int(claim->uid)}, {"owner", process_to_json(claim->owner)},
        {"parent", pin_json_text(claim->parent ? claim->parent->key : NULL)},
        {"ticket", pin_json_int(claim->ticket)}, {"since", pin_json_int(claim->since)},
        {"when_full", pin_json_text(pin_when_full_names[claim->when_full])},
        {"request", pin_request_to_json(&claim->request)}, {"ranks", ranks}, {"pids", pids},
        {"shared", pin_json_bool(claim->shared)},
        {claim->details ? "details" : NULL, json_object_get(claim->details)});
    turn_put(&claim->turn, &record);
    if (claim->placement.nranks > 0)
        pin_json_put(&record, "placement", pin_placement_to_json(&claim->placement));
    if (claim->moves > 0)
        put_moves(&record, claim);
    if (claim->reservation)
        pin_json_put(&record, "reservation", reservation_to_json(claim));
    return record;
}

bool claim_is_stopped(const struct claim *claim)
{
    struct pin_proc info;
    for (size_t i = 0; i < claim->nranks; i++) {
        if (claim->ranks[i].pid > 0 && pin_proc_read(claim->ranks[i].pid, &info) == 0)
            return info.state == 'T';
    }
    return false;
}
