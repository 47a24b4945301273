/* Whichever allocation fails, libpin gives the right answer or says that memory ran out. */
#include <ftw.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/requests/server.h"
#include "libpin/client/ask.h"
#include "libpin/sys/procscan.h"
#include "libpin/topo/read.h"
#include "tests/unit/famine_fixture.h"

static struct pin_topo *topo;
static char right[16384];

/* Takes over `json`. */
static void assert_json_as_rehearsed(json_object *json)
{
    assert_as_rehearsed(right, sizeof right, pin_json_line(json));
    json_object_put(json);
}

/* CPUs beyond the 512 that a new bitmap has room for make each operation on one allocate. */
#define MACHINE "pack:2 [numa] l3:1 core:3 pu:2(indexes=0,600,1,601,2,602,3,603,4,604,5,1100)"

static const char *const requests[] = {
    "{'groups':[{'ranks':3}],'allowed':'0-1100','allowed_mems':'1','excluded':'601'}",
    "{'groups':[{'ranks':1,'width':2},{'ranks':2,'unit':'thread','order':'packed'}]}",
    "{'groups':[{'ranks':2,'order':'in-turn','level':'package','rank_by_core':true}]}",
    "{'groups':[{'ranks':2,'order':'per-object','level':'numa','per_object':1}]}",
    "{'groups':[{'ranks':2,'fills':true,'fill':'numa'}]}",
    "{'groups':[{'ranks':2,'order':'cpu-number','pool':{'numbers':'1-4,604'}}]}",
    "{'groups':[{'ranks':2,'named':[{'numbers':'1100'},{'numbering':'logical','numbers':'1'}]}]}",
    "{'groups':[{'ranks':1,'named':[{'numbering':'package','package':1}]}]}",
    "{'groups':[{'ranks':14}],'excluded':'0'}",
    "{'groups':[{'ranks':2,'width':4,'guess':true}],'excluded':'0'}",
    "{'groups':[{'ranks':2}],'floating':true}",
};

static void place(const void *text)
{
    struct pin_request request = request_from(text);
    struct pin_occupancy occupancy = {.taken = set_from("600")};
    struct pin_placement placement;
    struct pin_demand demand = {0};
    struct pin_shape shape;
    struct pin_error err;
    famine_begin();
    bool failed = pin_place(topo, &occupancy, &request, &placement, &err) < 0;
    assert_true(!failed || !placement.domains);
    failed = failed || pin_demand(topo, &request, &demand, &err) < 0 ||
             pin_shape(topo, &request, &shape, &err) < 0;
    famine_end();
    if (failed)
        assert_blames_memory(&err);
    else
        assert_json_as_rehearsed(PIN_OBJECT({"placement", pin_placement_to_json(&placement)},
                                            {"demand", pin_json_set(demand.cpus)},
                                            {"cores", pin_json_int(shape.count[PIN_LEVEL_CORE])}));
    hwloc_bitmap_free(demand.cpus);
    hwloc_bitmap_free((hwloc_bitmap_t)occupancy.taken);
    pin_placement_clear(&placement);
    pin_request_clear(&request);
}

TEST(placement)
{
    topo = load_machine(MACHINE);
    long count = 0;
    for (size_t i = 0; i < PIN_COUNT(requests); i++)
        count += fail_each_allocation(place, requests[i], 0);
    tell_count(count);
    pin_topo_free(topo);
}

TEST(placement_near_devices)
{
    topo = load_machine("epyc-naples-16l3-gpu-ib.xml");
    tell_count(fail_each_allocation(place, "{'groups':[{'ranks':2,'gpus':1}]}", 0));
    pin_topo_free(topo);
}

static void load_topology(const void *description)
{
    struct pin_error err;
    famine_begin();
    struct pin_topo *loaded = pin_topo_load(description, &err);
    famine_end();
    if (loaded)
        assert_as_rehearsed(right, sizeof right, pin_set_text(loaded->cpus).text);
    else
        assert_blames_memory(&err);
    pin_topo_free(loaded);
}

/* hwloc's own reading of a machine comes first, and checks few of its allocations. */
TEST(topology)
{
    pin_topo_free(load_machine(MACHINE));
    famine.victim = -1;
    famine_begin();
    hwloc_topology_t hwloc = pin_hwloc_read(MACHINE, true, NULL);
    famine_end();
    hwloc_topology_destroy(hwloc);
    tell_count(fail_each_allocation(load_topology, MACHINE, famine.count + 1));
}

/* From text to structures, and back to text. */
static void recode(const void *text)
{
    struct pin_request request = {0};
    struct pin_placement placement = {0};
    struct pin_error err;
    json_object *copy = NULL;
    const char *line = NULL;
    famine_begin();
    json_object *json = pin_json_parse(text, strlen(text), &err);
    if (json && pin_request_from_json(&request, pin_get(json, "request"), &err) == 0 &&
        pin_placement_from_json(&placement, pin_get(json, "placement"), &err) == 0) {
        copy = PIN_OBJECT({"request", pin_request_to_json(&request)},
                          {"placement", pin_placement_to_json(&placement)});
        if (!(line = pin_json_line(copy)))
            pin_fail_memory(&err);
    }
    famine_end();
    if (line)
        assert_as_rehearsed(right, sizeof right, line);
    else
        assert_blames_memory(&err);
    json_object_put(copy);
    json_object_put(json);
    pin_placement_clear(&placement);
    pin_request_clear(&request);
}

TEST(coding)
{
    tell_count(fail_each_allocation(
        recode,
        "{'request':{'groups':[{'ranks':1,'named':[{'numbers':'900'}],'pool':{'numbers':'1'}}],"
        "'allowed':'0-900','allowed_amd_gpus':'1','gpus':[{'name':'a'}],'ports':[{'name':'b'}]},"
        "'placement':{'domains':[{'cpus':'900','mems':'0','gpus':'1','ports':'mlx5_0:1'}],"
        "'cpus':'900','gpus':'1','warning':'one that is long enough to make the line grow'}}",
        0));
}

static bool is_another(const struct pin_process *process, hwloc_const_bitmap_t mask, void *context)
{
    (void)mask, (void)context;
    return process->pid != getpid();
}

static void scan_threads(const void *machine)
{
    struct pin_procscan scan = {.machine = machine, .is_exempt = is_another};
    struct pin_error err;
    famine_begin();
    int result = pin_procscan_update(&scan, pin_now(), &err);
    famine_end();
    if (result < 0)
        assert_blames_memory(&err);
    pin_procscan_clear(&scan);
}

TEST(scan)
{
    hwloc_bitmap_t machine = set_from("0-9999"); /* on which this process is pinned */
    tell_count(fail_each_allocation(scan_threads, machine, 0));
    hwloc_bitmap_free(machine);
}

static char folder[] = "/tmp/pin-famine.XXXXXX";
static pid_t daemon_pid;

/* It has this machine's CPUs, for binding, but sees no load that could make it refuse them. */
static void serve(int ready)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct event_base *base = event_base_new();
    event_base_priority_init(base, PRIORITIES);
    struct pin_topo *blind = pin_topo_load(NULL, NULL), real = *blind;
    blind->pretend = true;
    struct node node;
    struct pin_error err;
    int dir = open(folder, O_RDONLY);
    if (node_init(&node, base, blind, &(struct config){.private_locks = true}, dir, &err) == 0 &&
        server_create(&node, dir, &err) && write(ready, "", 1) == 1) {
        node.topo = &real;
        event_base_dispatch(base);
    }
    _exit(EXIT_FAILURE);
}

static int start_daemon(void **state)
{
    (void)state;
    int ready[2];
    char byte;
    assert_non_null(mkdtemp(folder));
    assert_int_equal(pipe(ready), 0);
    setenv("PIND_DIR", folder, 1);
    if ((daemon_pid = fork()) == 0)
        serve(ready[1]);
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 1);
    return close(ready[0]);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *where)
{
    (void)info, (void)type, (void)where;
    return remove(path);
}

static int stop_daemon(void **state)
{
    (void)state;
    kill(daemon_pid, SIGKILL);
    waitpid(daemon_pid, NULL, 0);
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static struct pin_text own_mask(void)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    assert_int_equal(pin_affinity_get(0, mask), 0);
    struct pin_text brief = pin_set_text(mask);
    hwloc_bitmap_free(mask);
    return brief;
}

static size_t count_jobs(void)
{
    char *status = pin_status_json(NULL);
    json_object *json = pin_json_parse(status, strlen(status), NULL);
    assert_non_null(pin_get(json, "jobs"));
    size_t count = pin_get_length(json, "jobs", NULL) + pin_get_length(json, "waiting", NULL);
    json_object_put(json);
    free(status);
    return count;
}

static void claim_bind_and_release(const void *unused)
{
    (void)unused;
    struct pin_text before = own_mask(), cpus = {""};
    struct pin_error err;
    famine_begin();
    pin_claim_t *claim = pin_claim(1, 0, &err);
    if (claim && pin_bind(claim, &err) == 0)
        snprintf(cpus.text, sizeof cpus.text, "%s", pin_cpus(claim));
    pin_release(claim);
    famine_end();
    if (*cpus.text)
        assert_as_rehearsed(right, sizeof right, cpus.text);
    else
        assert_blames_memory(&err);
    assert_under_famine(strcmp(own_mask().text, before.text) == 0, "still bound to %s", cpus.text);
    /* The daemon may only now read a request whose client has given up. */
    for (int64_t deadline = pin_now() + 20000; count_jobs() > 0;)
        assert_under_famine(pin_now() < deadline, "%s", "the claim is left");
}

static void get_status(const void *unused)
{
    (void)unused;
    struct pin_error err;
    famine_begin();
    char *status = pin_status_json(&err);
    famine_end();
    if (status)
        assert_as_rehearsed(right, sizeof right, status);
    else
        assert_blames_memory(&err);
    free(status);
}

TEST(public_interface)
{
    long count = fail_each_allocation(get_status, NULL, 0);
    tell_count(count + fail_each_allocation(claim_bind_and_release, NULL, 0));
}

int main(void)
{
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(placement),
        cmocka_unit_test(placement_near_devices),
        cmocka_unit_test(topology),
        cmocka_unit_test(coding),
        cmocka_unit_test(scan),
        cmocka_unit_test_setup_teardown(public_interface, start_daemon, stop_daemon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
