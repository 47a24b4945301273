/* The requests about users' hours: used and usage. */
#include "daemon/accounts/accounts.h"
#include "daemon/requests/handlers.h"

/* Agents report at least once a minute, unless they are stopped. */
enum { MOST_REPORTED_MS = 86400000 };

void usage_describe_claim(json_object **reply, const struct node *node, const struct claim *claim)
{
    const struct pin_placement *placement = &claim->placement;
    pin_json_put(reply, "cores", pin_json_int(pin_topo_count_cores(node->topo, placement->cpus)));
    if (node->accounts)
        pin_json_put(reply, "keeps_accounts", pin_json_bool(true));
    if (hwloc_bitmap_iszero(placement->gpus))
        return;
    json_object *addresses = json_object_new_array();
    for (size_t i = 0; i < node->topo->gpus.count; i++) {
        if (hwloc_bitmap_isset(placement->gpus, (unsigned)i))
            pin_json_append(&addresses, pin_json_text(node->topo->gpus.items[i].name.text));
    }
    pin_json_put(reply, "gpu_addresses", addresses);
}

/* It names no claim, since the last report may be read after its claim has ended. */
json_object *handle_used(struct call *call)
{
    int64_t most = (int64_t)call->node->topo->nthreads * MOST_REPORTED_MS;
    int64_t cpu_ms = pin_get_int(call->message, "cpu_ms", most, &call->err);
    int64_t gpu_busy_ms = pin_get_int(call->message, "gpu_busy_ms", most, &call->err);
    if (call->err.code)
        return NULL;
    accounts_add_used(call->node->accounts, call->exchange->peer.uid, cpu_ms, gpu_busy_ms);
    return json_object_new_object();
}

json_object *handle_usage(struct call *call)
{
    struct accounts *accounts = call->node->accounts;
    int64_t since = pin_get_int(call->message, "since", INT64_MAX, &call->err);
    if (call->err.code)
        return NULL;
    accounts_follow(accounts);
    return accounts ? PIN_OBJECT({"users", accounts_to_json(accounts, since)})
                    : json_object_new_object();
}
