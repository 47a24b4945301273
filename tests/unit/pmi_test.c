/* The PMI engine, driven by bytes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "launcher/agent/wireup/pmi/pmi.h"

enum { REPLY_SIZE = 1024 };

/* One agent's view. */
struct host {
    struct pmi *pmi;
    char replies[2][REPLY_SIZE];
    char new_keys[64];
    size_t new_keys_size;
    int nbarriers;
    size_t nhosts;
    char request[REPLY_SIZE];
    int events[MPI_EVENT_UNSUPPORTED + 1];
    int code;
};

static void on_reply(void *context, size_t local_rank, const char *line)
{
    snprintf(((struct host *)context)->replies[local_rank], REPLY_SIZE, "%s", line);
}

static void on_barrier(void *context, const char *group, size_t nhosts, const char *new_keys,
                       size_t length)
{
    struct host *host = context;
    memcpy(host->new_keys, new_keys, host->new_keys_size = length);
    host->nbarriers++;
    host->nhosts = nhosts;
    (void)group;
}

static void on_ask(void *context, size_t local_rank, json_object *request)
{
    snprintf(((struct host *)context)->request, REPLY_SIZE, "%zu %s", local_rank,
             pin_json_line(request));
    json_object_put(request);
}

static void on_event(void *context, const struct mpi_event *event)
{
    struct host *host = context;
    host->events[event->kind]++;
    host->code = event->code;
}

static bool is_intel;

static bool is_intel_mpi(void)
{
    return is_intel;
}

static void start(struct host *host, const struct layout *layout, const int ranks[], size_t nranks)
{
    *host = (struct host){0};
    host->pmi = pmi_create(&(struct pmi_config){.kvs_name = "kvs",
                                                .layout = layout,
                                                .ranks = ranks,
                                                .nranks = nranks,
                                                .listener = {on_event, host},
                                                .reply = on_reply,
                                                .barrier = on_barrier,
                                                .ask = on_ask,
                                                .context = host,
                                                .is_intel_mpi = is_intel_mpi});
}

/* A byte at a time, as a socket may deliver them. Frees `bytes`. */
static const char *send_bytes(struct host *host, size_t local_rank, char *bytes)
{
    struct evbuffer *input = evbuffer_new();
    host->replies[local_rank][0] = '\0';
    for (const char *byte = bytes; *byte; byte++) {
        evbuffer_add(input, byte, 1);
        assert_int_equal(pmi_receive(host->pmi, local_rank, input), 0);
    }
    assert_int_equal(evbuffer_get_length(input), 0);
    evbuffer_free(input);
    free(bytes);
    return host->replies[local_rank];
}

static const char *say(struct host *host, size_t local_rank, const char *line)
{
    return send_bytes(host, local_rank, xformat("%s\n", line));
}

/* In PMI-2. Returns the reply without its length, which it checks. */
static const char *say2(struct host *host, size_t local_rank, const char *message)
{
    const char *reply = send_bytes(host, local_rank, xformat("%-6zu%s", strlen(message), message));
    if (*reply)
        assert_int_equal(strtoul(reply, NULL, 10), strlen(reply) - 6);
    return *reply ? reply + 6 : reply;
}

/* Each rank is a run of its own, on the host that its digit gives. */
static void assert_mapping(const char *hosts, const char *expected)
{
    struct layout layout = {.size = strlen(hosts), .nruns = strlen(hosts)};
    layout.runs = xcalloc(layout.nruns, sizeof *layout.runs);
    for (size_t i = 0; i < layout.nruns; i++)
        layout.runs[i] = (struct run){i, 1, (size_t)(hosts[i] - '0'), 0};
    struct host host;
    start(&host, &layout, (int[]){0}, 1);
    assert_string_equal(say(&host, 0, "cmd=get kvsname=kvs key=PMI_process_mapping"), expected);
    pmi_destroy(host.pmi);
    free(layout.runs);
}

static void the_mapping_covers_every_rank_or_is_left_out(void **state)
{
    (void)state;
    assert_mapping("000", "cmd=get_result rc=0 value=(vector,(0,1,3))\n");
    assert_mapping("001122", "cmd=get_result rc=0 value=(vector,(0,3,2))\n");
    assert_mapping("0010", "cmd=get_result rc=0 value=(vector,(0,1,2),(1,1,1),(0,1,1))\n");
    assert_mapping("01010", "cmd=get_result rc=0 value=(vector,(0,2,1),(0,2,1),(0,1,1))\n");
    char long_one[401] = "";
    for (size_t i = 0; i < 400; i++)
        long_one[i] = "01"[i % 2];
    is_intel = true;
    assert_mapping(long_one, "cmd=get_result rc=-1 msg=key_not_found\n");
}

static void a_mapping_that_is_too_long_is_a_repeating_pattern_where_there_is_one(void **state)
{
    (void)state;
    char hosts[801] = "";
    is_intel = false;
    for (size_t i = 0; i < 800; i++)
        hosts[i] = "012"[i % 3];
    assert_mapping(hosts, "cmd=get_result rc=0 value=(vector,(0,3,1))\n");
    for (size_t i = 0; i < 800; i++)
        hosts[i] = "00122"[i % 5];
    assert_mapping(hosts, "cmd=get_result rc=0 value=(vector,(0,1,2),(1,1,1),(2,1,2))\n");
    hosts[799] = '0';
    assert_mapping(hosts, "cmd=get_result rc=-1 msg=key_not_found\n");
}

static const struct layout two_hosts = {
    .size = 3, .runs = (struct run[]){{0, 2, 0, 0}, {2, 1, 1, 1}}, .nruns = 2, .names.count = 2};

static void a_barrier_carries_puts_to_other_hosts(void **state)
{
    (void)state;
    struct host a, b;
    start(&a, &two_hosts, (int[]){0, 1}, 2);
    start(&b, &two_hosts, (int[]){2}, 1);
    assert_string_equal(say(&b, 0, "cmd=get_appnum"), "cmd=appnum rc=0 appnum=1\n");
    assert_string_equal(say(&a, 1, "cmd=put kvsname=kvs key=k value=x=1 y"),
                        "cmd=put_result rc=0\n");
    assert_string_equal(say(&a, 0, "cmd=barrier_in"), "");
    say(&a, 0, "cmd=barrier_in");
    assert_int_equal(a.nbarriers, 0);
    say(&a, 1, "cmd=barrier_in");
    assert_int_equal(a.nbarriers, 1);
    say(&b, 0, "cmd=barrier_in");
    pmi_leave_barrier(b.pmi, "", a.new_keys, a.new_keys_size);
    assert_string_equal(b.replies[0], "cmd=barrier_out rc=0\n");
    assert_string_equal(say(&b, 0, "cmd=get kvsname=kvs key=k"),
                        "cmd=get_result rc=0 value=x=1 y\n");
    pmi_destroy(a.pmi);
    pmi_destroy(b.pmi);
}

static void a_rank_joins_once_for_each_program(void **state)
{
    (void)state;
    struct host host;
    start(&host, &two_hosts, (int[]){2}, 1);
    for (int program = 1; program <= 2; program++) {
        say(&host, 0, "cmd=init pmi_version=1 pmi_subversion=1");
        say(&host, 0, "cmd=init pmi_version=1 pmi_subversion=1");
        assert_string_equal(say(&host, 0, "cmd=finalize"), "cmd=finalize_ack rc=0\n");
        assert_int_equal(host.events[MPI_EVENT_JOINED], program);
    }
    say(&host, 0, "cmd=abort exitcode=42 message=no more");
    assert_int_equal(host.code, 42);
    say(&host, 0, "cmd=unheard_of");
    say(&host, 0, "");
    assert_int_equal(host.events[MPI_EVENT_UNSUPPORTED], 2);
    pmi_destroy(host.pmi);
}

static void a_group_waits_only_for_its_members(void **state)
{
    (void)state;
    struct host a;
    start(&a, &two_hosts, (int[]){0, 1}, 2);
    say(&a, 0, "cmd=barrier_in group=0,1:5");
    say(&a, 1, "cmd=put kvsname=kvs key=k value=v");
    say(&a, 1, "cmd=barrier_in group=1,2:7");
    assert_int_equal(a.nbarriers, 1);
    assert_int_equal(a.nhosts, 2);
    pmi_leave_barrier(a.pmi, "1,2:7", "", 0);
    assert_string_equal(a.replies[0], "");
    assert_string_equal(a.replies[1], "cmd=barrier_out rc=0 tag=7\n");
    say(&a, 1, "cmd=barrier_in group=0,1:5");
    assert_int_equal(a.nbarriers, 2);
    assert_int_equal(a.nhosts, 1);
    assert_int_equal(a.new_keys_size, sizeof "k\0v"); /* the first group did not have every rank */
    pmi_destroy(a.pmi);
}

static const char two_programs[] =
    "0 {\"verb\":\"spawn\",\"rank\":2,\"awaited\":true,\"notes\":{\"PORT\":\"p\"},"
    "\"programs\":[{\"argv\":[\"a b\",\"x=1 y\",\"endcmd\"],\"n\":2,\"hints\":{}},"
    "{\"argv\":[\"c\"],\"n\":1,\"hints\":{\"host\":\"n2\"}}]}";

static void a_spawn_is_one_request_however_many_programs(void **state)
{
    (void)state;
    char lines[] = "mcmd=spawn\nnprocs=2\nexecname=a b\ntotspawns=2\nspawnssofar=1\narg1=x=1 y\n"
                   "arg2=endcmd\npreput_key_0=PORT\npreput_val_0=p\nendcmd\n"
                   "mcmd=spawn\nnprocs=1\nexecname=c\ntotspawns=2\nspawnssofar=2\n"
                   "info_key_0=host\ninfo_val_0=n2\nendcmd";
    struct host host;
    start(&host, &two_hosts, (int[]){2}, 1);
    for (char *rest = lines; rest;) {
        assert_string_equal(host.request, "");
        assert_string_equal(say(&host, 0, strsep(&rest, "\n")), "");
    }
    assert_string_equal(host.request, two_programs);
    pmi_answer(host.pmi, 0, NULL);
    assert_non_null(strstr(host.replies[0], "cmd=spawn_result rc=1 "));
    pmi_destroy(host.pmi);
}

static void only_a_rank_that_has_not_finalized_vanishes(void **state)
{
    (void)state;
    struct host host;
    start(&host, &two_hosts, (int[]){0, 1}, 2);
    pmi_disconnect(host.pmi, 0);
    say(&host, 0, "cmd=init pmi_version=1 pmi_subversion=1");
    say(&host, 0, "cmd=finalize");
    pmi_disconnect(host.pmi, 0);
    assert_int_equal(host.events[MPI_EVENT_VANISHED], 0);
    say(&host, 0, "cmd=init pmi_version=1 pmi_subversion=1");
    say(&host, 0, "cmd=barrier_in");
    pmi_disconnect(host.pmi, 0);
    assert_int_equal(host.events[MPI_EVENT_VANISHED], 1);
    say(&host, 1, "cmd=barrier_in");
    assert_int_equal(host.nbarriers, 0);
    pmi_destroy(host.pmi);
}

static void both_versions_share_the_store_and_its_barriers(void **state)
{
    (void)state;
    struct host host;
    start(&host, &two_hosts, (int[]){0, 1}, 2);
    say(&host, 1, "cmd=init pmi_version=2 pmi_subversion=0");
    assert_string_equal(say2(&host, 1, "cmd=kvs-put;key=k;value=a;;b;;;"),
                        "cmd=kvs-put-response;rc=0;");
    assert_string_equal(say2(&host, 1, "cmd=kvs-fence;thrid=0x1;"), "");
    say(&host, 0, "cmd=barrier_in");
    pmi_leave_barrier(host.pmi, "", host.new_keys, host.new_keys_size);
    assert_string_equal(host.replies[1], "    38cmd=kvs-fence-response;thrid=0x1;rc=0;");
    assert_string_equal(say(&host, 0, "cmd=get key=k"), "cmd=get_result rc=0 value=a;b;\n");
    assert_string_equal(say2(&host, 1, "cmd=kvs-get;key=k;"),
                        "cmd=kvs-get-response;rc=0;found=TRUE;value=a;;b;;;");
    say2(&host, 1, "cmd=finalize;");
    assert_string_equal(say(&host, 1, "cmd=get key=PMI_dead_processes"),
                        "cmd=get_result rc=0 value=\n");
    pmi_destroy(host.pmi);
}

static void an_attribute_of_the_host_is_awaited_and_stays_there(void **state)
{
    (void)state;
    struct host host;
    start(&host, &two_hosts, (int[]){0, 1}, 2);
    for (size_t i = 0; i < 2; i++)
        say(&host, i, "cmd=init pmi_version=2 pmi_subversion=0");
    assert_string_equal(say2(&host, 0, "cmd=info-getnodeattr;key=k;wait=FALSE;"),
                        "cmd=info-getnodeattr-response;rc=0;found=FALSE;");
    assert_string_equal(say2(&host, 0, "cmd=info-getnodeattr;key=k;wait=TRUE;"), "");
    say2(&host, 1, "cmd=info-putnodeattr;key=k;value=v;");
    assert_non_null(strstr(host.replies[0], ";found=TRUE;value=v;"));
    for (size_t i = 0; i < 2; i++)
        say2(&host, i, "cmd=kvs-fence;");
    assert_int_equal(host.nbarriers, 1);
    assert_int_equal(host.new_keys_size, 0);
    pmi_destroy(host.pmi);
}

static void a_spawn_reads_the_same_in_the_second_version(void **state)
{
    (void)state;
    struct host host;
    start(&host, &two_hosts, (int[]){2}, 1);
    say(&host, 0, "cmd=init pmi_version=2 pmi_subversion=0");
    say2(&host, 0,
         "cmd=spawn;ncmds=2;preputcount=1;ppkey0=PORT;ppval0=p;subcmd=a b;maxprocs=2;argc=2;"
         "argv0=x=1 y;argv1=endcmd;subcmd=c;maxprocs=1;argc=0;infokeycount=1;infokey0=host;"
         "infoval0=n2;");
    assert_string_equal(host.request, two_programs);
    pmi_destroy(host.pmi);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mapping_covers_every_rank_or_is_left_out),
        cmocka_unit_test(a_mapping_that_is_too_long_is_a_repeating_pattern_where_there_is_one),
        cmocka_unit_test(a_barrier_carries_puts_to_other_hosts),
        cmocka_unit_test(a_rank_joins_once_for_each_program),
        cmocka_unit_test(a_group_waits_only_for_its_members),
        cmocka_unit_test(a_spawn_is_one_request_however_many_programs),
        cmocka_unit_test(only_a_rank_that_has_not_finalized_vanishes),
        cmocka_unit_test(both_versions_share_the_store_and_its_barriers),
        cmocka_unit_test(an_attribute_of_the_host_is_awaited_and_stays_there),
        cmocka_unit_test(a_spawn_reads_the_same_in_the_second_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
