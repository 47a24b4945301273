#include "launcher/agent/devices/devices.h"

#include <string.h>

#include "launcher/agent/devices/inventory.h"
#include "libpin/client/gpu_env.h"
#include "libpin/sys/env.h"

static bool admits_infiniband(const char *transports)
{
    static const char *const prefixes[] = {"all", "ib", "rc", "dc", "ud"};
    bool excludes = *transports == '^';
    for (const char *item = transports + excludes; item; item = pin_next_item(item)) {
        for (size_t i = 0; i < PIN_COUNT(prefixes); i++) {
            if (strncmp(item, prefixes[i], strlen(prefixes[i])) == 0)
                return !excludes;
        }
    }
    return excludes;
}

/* Naming a card to UCX would leave it no interface for TCP. */
bool devices_cards_are_chosen(const struct strings *env)
{
    static const char *const card_lists[] = {
        "UCX_NET_DEVICES", "OMPI_MCA_btl_openib_if_include", "OMPI_MCA_btl_openib_if_exclude",
        "OMPI_MCA_btl_openib_ipaddr_include", "OMPI_MCA_btl_openib_ipaddr_exclude"};
    if (pin_env_first(env->items, card_lists, PIN_COUNT(card_lists)))
        return true;
    return !admits_infiniband(env_get(env, "UCX_TLS") ?: "all");
}

void devices_describe_under(const char *root, struct pin_request *request,
                            const struct strings *env)
{
    if (pin_request_ngpus(request) > 0 && pin_gpus_describe(root, request, env->items, NULL) < 0)
        must(NULL);
    if (!devices_cards_are_chosen(env))
        inventory_ports(root, &request->ports);
}

void devices_describe(struct pin_request *request, const struct strings *env)
{
    devices_describe_under("", request, env);
}

static int put_setting(void *env, const char *name, const char *value)
{
    if (value)
        env_set(env, name, "%s", value);
    else
        env_unset(env, name);
    return 0;
}

static void export_list(struct strings *env, enum pin_vendor vendor,
                        const struct pin_gpu_list *gpus)
{
    if (gpus->count > 0 && pin_gpus_export(vendor, gpus, env->items, put_setting, env) < 0)
        must(NULL);
}

void devices_export_gpus(struct strings *env, const struct pin_placement *placement,
                         size_t local_rank)
{
    struct pin_gpu_list gpus = {0};
    if (local_rank < placement->nranks)
        pin_gpu_list_add(&gpus, placement->domains[local_rank].gpus, PIN_MAX_DEVICES);
    export_list(env, placement->gpu_vendor, &gpus);
}

void devices_export_all_gpus(struct strings *env, const struct pin_placement *placement)
{
    struct pin_gpu_list gpus = {0};
    for (size_t i = 0; i < placement->nranks; i++)
        pin_gpu_list_add(&gpus, placement->domains[i].gpus, 1);
    for (size_t i = 0; i < placement->nranks; i++)
        pin_gpu_list_add(&gpus, placement->domains[i].gpus, PIN_MAX_DEVICES);
    export_list(env, placement->gpu_vendor, &gpus);
}

void devices_export_cards(struct strings *env, const struct pin_domain *domain)
{
    if (domain->ports && !devices_cards_are_chosen(env)) {
        env_set(env, "UCX_NET_DEVICES", "%s", domain->ports);
        env_set(env, "OMPI_MCA_btl_openib_if_include", "%s", domain->ports);
    }
}
