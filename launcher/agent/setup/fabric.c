#include "launcher/agent/setup/fabric.h"

#include <libgen.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/fabric/ports.h"
#include "launcher/util/value.h"

enum { MAX_SETTINGS = 3 };

/* The variables that together choose a library's fabric, and their values for each fabric. */
struct library {
    const char *variables[MAX_SETTINGS];
    const char *values[FABRIC_TCP + 1][MAX_SETTINGS];
};

static const struct library open_mpi = {{"OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_mtl"},
                                        {[FABRIC_SHM] = {"ob1", "self,vader"},
                                         [FABRIC_TCP] = {"ob1", "self,vader,tcp"},
                                         [FABRIC_VERBS] = {"ucx"}}};

static const struct library intel_mpi = {
    {"I_MPI_FABRICS"},
    {[FABRIC_SHM] = {"shm"}, [FABRIC_TCP] = {"shm:ofi"}, [FABRIC_VERBS] = {"shm:ofi"}}};

static const struct library libfabric = {
    {"FI_PROVIDER", "I_MPI_OFI_PROVIDER"},
    {[FABRIC_TCP] = {"tcp", "tcp"}, [FABRIC_VERBS] = {"verbs", "verbs"}}};

static const struct library intel_provider = {{"I_MPI_OFI_PROVIDER", "FI_PROVIDER"},
                                              {[FABRIC_VERBS] = {"verbs"}}};

static const struct library ucx = {
    {"UCX_TLS"},
    {[FABRIC_SHM] = {"self,sm"}, [FABRIC_TCP] = {"self,sm,tcp"}, [FABRIC_VERBS] = {"self,sm,ib"}}};

/* Buffers on a GPU need its transports, but UCX warns of each name that it lacks, even in an
 * exclusion. So these name only the networks that the host has and the job is not to use. */
static const struct library ucx_with_gpu = {
    {"UCX_TLS"}, {[FABRIC_SHM] = {"^tcp"}, [FABRIC_TCP] = {"all"}, [FABRIC_VERBS] = {"^tcp"}}};

static const struct library ucx_with_gpu_and_port = {
    {"UCX_TLS"}, {[FABRIC_SHM] = {"^tcp,ib"}, [FABRIC_TCP] = {"^ib"}, [FABRIC_VERBS] = {"^tcp"}}};

static bool is_set(const struct strings *env, const struct config_files *config, const char *name)
{
    return env_get(env, name) || config_files_sets(config, name);
}

static void configure(struct strings *env, const struct config_files *config,
                      const struct library *library, const struct fabric_choice *choice)
{
    bool user_chose = false;
    for (size_t i = 0; i < MAX_SETTINGS && library->variables[i]; i++)
        user_chose |= is_set(env, config, library->variables[i]);
    if (user_chose && choice->is_preference)
        return;
    for (size_t i = 0; i < MAX_SETTINGS; i++) {
        const char *value = library->values[choice->fabric][i];
        if (value)
            env_set(env, library->variables[i], "%s", value);
    }
}

static const struct library *ucx_library(const struct fabric_choice *choice)
{
    struct pin_port port;
    struct pin_error ignored;
    if (!choice->has_gpu)
        return &ucx;
    return ports_choose(NULL, &port, &ignored) == 0 ? &ucx_with_gpu_and_port : &ucx_with_gpu;
}

/* Unless its vars.sh has been read, Intel MPI finds every provider but this one. */
static void find_intel_verbs(struct strings *env, const struct config_files *config)
{
    static const char *const folders[] = {"lib", "libfabric/lib/prov",
                                          "opt/mpi/libfabric/lib/prov"};
    for (size_t i = 0; i < PIN_COUNT(folders); i++) {
        char *path = xformat("%s/%s/libverbs-1.1-fi.so", config->mpi.prefix, folders[i]);
        if (access(path, R_OK) == 0)
            config_files_default(config, env, "FI_PROVIDER_PATH", dirname(path));
        free(path);
    }
}

static void set_fabric(struct strings *env, const struct config_files *config,
                       const struct fabric_choice *choice)
{
    configure(env, config, ucx_library(choice), choice);
    configure(env, config, &intel_mpi, choice);
    /* Left alone, Intel MPI may take psm3 or tcp. */
    configure(env, config, &intel_provider, choice);
    if (choice->fabric == FABRIC_VERBS && installation_is_intel_ofi(&config->mpi))
        find_intel_verbs(env, config);
    /* Left alone, these take shared memory and the card by themselves. Told to, Open MPI would fail
     * to spawn or if built without UCX, and libfabric would miss the card's faster provider. */
    if (choice->is_preference && choice->fabric != FABRIC_TCP)
        return;
    configure(env, config, &open_mpi, choice);
    configure(env, config, &libfabric, choice);
}

/* The value is [WITHIN_HOSTS:]BETWEEN_HOSTS. */
static void update_intel_names(struct strings *env)
{
    const char *value = env_get(env, "I_MPI_FABRICS");
    if (!value)
        return;
    const char *colon = strchr(value, ':');
    const char *updated = after_prefix(value, "shm:") ? "shm:ofi" : "ofi";
    if (is_one_of(colon ? colon + 1 : value, "ofa dapl tcp tmi"))
        env_set(env, "I_MPI_FABRICS", "%s", updated);
}

/* UCX has one list for interfaces and RDMA ports: the interface alone would switch verbs off. */
static void set_ucx_interface(struct strings *env, const struct config_files *config,
                              const char *interface)
{
    static const char variable[] = "UCX_NET_DEVICES";
    if (is_set(env, config, variable))
        return;
    env_set(env, variable, "%s", interface);
    struct pin_ports ports = pin_ports_read();
    for (size_t i = 0; i < ports.count; i++) {
        if (pin_port_is_active(&ports.items[i]))
            env_set(env, variable, "%s,%s", env_get(env, variable), ports.items[i].name);
    }
    free(ports.items);
}

static void exclude_other_interfaces(struct strings *env, const char *name, const char *interface)
{
    struct if_nameindex *all = must(if_nameindex());
    env_set(env, name, "sppp"); /* as in Open MPI's default, so that the list is never empty */
    for (const struct if_nameindex *other = all; other->if_name; other++) {
        if (strcmp(other->if_name, interface) != 0)
            env_set(env, name, "%s,%s", env_get(env, name), other->if_name);
    }
    if_freenameindex(all);
}

/* Open MPI refuses to have both lists, and no variable takes a file's away. */
static void set_open_mpi_interface(struct strings *env, const struct config_files *config,
                                   const char *interface)
{
    static const char excluded[] = "OMPI_MCA_btl_tcp_if_exclude";
    env_unset(env, "OMPI_MCA_btl_tcp_if_*clude");
    if (config_files_get(config, env, excluded))
        exclude_other_interfaces(env, excluded, interface);
    else
        env_set(env, "OMPI_MCA_btl_tcp_if_include", "%s", interface);
}

static int set_interface(struct strings *env, const struct config_files *config,
                         const char *interface, struct pin_error *err)
{
    static const char *const variables[] = {"FI_TCP_IFACE", "FI_SOCKETS_IFACE",
                                            "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"};
    if (if_nametoindex(interface) == 0) {
        pin_fail(err, PIN_INVALID, "no network interface '%s' for -iface; 'ip link' lists them",
                 interface);
        pin_make_printable(err->text);
        return -1;
    }
    for (size_t i = 0; i < PIN_COUNT(variables); i++)
        env_set(env, variables[i], "%s", interface);
    set_open_mpi_interface(env, config, interface);
    set_ucx_interface(env, config, interface);
    return 0;
}

int fabric_configure(struct strings *env, const struct config_files *config,
                     const struct fabric_choice *choice, struct pin_error *err)
{
    struct pin_port port;
    struct pin_error no_port;
    if (installation_is_intel_ofi(&config->mpi))
        update_intel_names(env);
    if (choice->interface && set_interface(env, config, choice->interface, err) < 0)
        return -1;
    if (choice->fabric != FABRIC_VERBS ||
        ports_choose(config_files_get(config, env, "UCX_NET_DEVICES"), &port, &no_port) == 0) {
        set_fabric(env, config, choice);
        return 0;
    }
    if (!choice->is_preference)
        return pin_fail(err, no_port.code, "%s; or do without verbs: --fabric shm:tcp",
                        no_port.text);
    pin_fail(err, no_port.code, "I_MPI_FABRICS prefers verbs, but the MPI library must choose: %s",
             no_port.text);
    return 1;
}
