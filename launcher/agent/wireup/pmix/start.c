/* Starting the server, and hearing of ranks that connect, finalize or abort. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/setup/topology.h"
#include "launcher/agent/wireup/pmix/server.h"

/* NOLINTBEGIN(misc-unused-parameters): the library dictates these signatures */

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *data)
{
    upcall_post_event(proc, MPI_EVENT_JOINED, 0, NULL);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *data)
{
    upcall_post_event(proc, MPI_EVENT_FINALIZED, 0, NULL);
    return PMIX_OPERATION_SUCCEEDED;
}

/* This is never completed: the rank waits there until the job is ended. */
static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int status,
                              const char *message, pmix_proc_t procs[], size_t nprocs,
                              pmix_op_cbfunc_t done, void *data)
{
    upcall_post_event(proc, MPI_EVENT_ABORTED, status, message);
    return PMIX_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */

static pmix_status_t init_server(void)
{
    /* A later release of the library reads a longer table. */
    static struct {
        pmix_server_module_t known;
        void *later[32];
    } module = {.known = {.client_connected = on_connected,
                          .client_finalized = on_finalized,
                          .abort = on_abort}};
    static pmix_topology_t topology = {.source = (char *)"hwloc"};
    const struct pmix_config *config = &server.config;
    exchange_add_callbacks(&module.known);
    requests_add_callbacks(&module.known);
    topology.topology = topology_of_host(); /* the library then starts ten times as fast */
    setenv("PMIX_MCA_gds", "hash", 1);      /* what clients of any release can read */
    pmix_info_t info[] = {
        INFO_TEXT(PMIX_SERVER_NSPACE, PMIX_SERVER_NAME),
        INFO(PMIX_SERVER_RANK, PMIX_PROC_RANK, rank, 0),
        INFO_TEXT(PMIX_SERVER_TMPDIR, config->folder),
        INFO_TEXT(PMIX_SYSTEM_TMPDIR, config->folder),
        INFO_TEXT(PMIX_HOSTNAME, config->layout->names.items[config->node_id]),
        INFO(PMIX_TOPOLOGY2, PMIX_TOPO, topo, &topology),
        INFO_TRUE(PMIX_HOSTNAME_KEEP_FQDN),
        INFO_TRUE(PMIX_SERVER_GATEWAY), /* or Open MPI 5's error messages are lost */
    };
    return server.library.PMIx_server_init(&module.known, info, PIN_COUNT(info));
}

static bool succeeded(pmix_status_t status)
{
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

/* The library tells its port only as part of a client's environment. */
static int find_port(void)
{
    pmix_proc_t proc = server_own_proc((pmix_rank_t)server.config.part->ranks[0]);
    struct strings env = {0};
    server.library.PMIx_server_setup_fork(&proc, &env.items);
    while (env.items && env.items[env.count])
        env.count++;
    const char *uri = env_get(&env, "PMIX_SERVER_URI4"), *colon = uri ? strrchr(uri, ':') : NULL;
    int port = colon ? (int)strtol(colon + 1, NULL, 10) : -1;
    strings_clear(&env);
    return port;
}

int pmix_start(const struct pmix_config *config, struct pin_error *err)
{
    server.config = *config;
    server.clients = xcalloc(config->part->nranks, sizeof *server.clients);
    if (library_load(&server.library, err) < 0 || upcalls_open(err) < 0)
        return -1;
    pmix_status_t status = init_server();
    if (succeeded(status))
        status = world_register();
    for (size_t i = 0; succeeded(status) && i < config->part->nranks; i++) {
        pmix_proc_t proc = server_own_proc((pmix_rank_t)config->part->ranks[i]);
        status = server.library.PMIx_server_register_client(&proc, geteuid(), getegid(), NULL, NULL,
                                                            NULL);
    }
    int port = succeeded(status) ? find_port() : -1;
    if (port <= 0)
        return pin_fail(err, PIN_SYSTEM,
                        "the PMIx server did not start (error %d); check that /dev/shm is writable "
                        "and the loopback interface is up, and unset any PMIX_MCA_ variables",
                        status);
    exchange_begin();
    return port;
}
