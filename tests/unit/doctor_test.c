#include "pinctl/doctor/checks.h"
#include "pinctl/sample/sources.h"
#include "tests/unit/sample_fixture.h"
#include "tests/unit/tree_fixture.h"

/* One field of every finding, joined by spaces. */
static struct phrase found(const char *key)
{
    json_object *findings = checks_run(&node);
    struct phrase all = {""};
    for (size_t i = 0; i < json_object_array_length(findings); i++) {
        json_object *field = pin_get(json_object_array_get_idx(findings, i), key);
        phrase_add(&all, "%s%s", i ? " " : "", json_object_get_string(field));
    }
    json_object_put(findings);
    return all;
}

#define assert_kinds(kinds) assert_string_equal(found("kind").text, kinds)
#define assert_command(command) assert_string_equal(found("command").text, command)

TEST(a_stack_is_an_overload_unless_a_usable_core_is_free)
{
    new_node(TWO_BY_SIX, "2-11");
    add_process(MPIRUN_A, "0");
    add_process(MPIRUN_A, "1");
    assert_kinds("");
    add_process(MPIRUN_B, "0");
    assert_string_equal(found("summary").text,
                        "2 busy threads are pinned onto CPU 0, while CPUs 2-11 are free");
    assert_command("pinctl repin");
    node.caller = 1000;
    assert_command("sudo pinctl repin");

    assign(node.reserved, "2-11");
    assert_kinds("overloaded");
    assert_string_equal(found("cpus").text, "0");
    assign(node.reserved, "6-11");
    for (size_t i = 0; i < node.nprocesses; i++)
        assign(node.processes[i].cpuset, "0-1,6");
    assert_kinds("overloaded");

    new_node(TWO_BY_SIX, "");
    add_job(NO_LAUNCHER, 3, "0"); /* a parallel make in a small cpuset, say */
    assert_kinds("");
}

TEST(wide_masks_are_stacked_when_their_cores_are_too_few)
{
    new_node(TWO_BY_SIX, "6-11");
    add_job(MPIRUN_A, 4, "0-5");
    add_job(MPIRUN_B, 2, "0-5");
    assert_kinds("");
    add_process(MPIRUN_B, "3");
    assert_string_equal(found("cpus").text, "0-5");

    new_node(TWO_BY_SIX, "6-11");
    add_job(MPIRUN_A, 3, "0-3");
    add_job(MPIRUN_B, 3, "2-5");
    assert_kinds("");
    add_process(MPIRUN_B, "2-5");
    assert_string_equal(found("cpus").text, "0-5");
}

TEST(hardware_threads_are_for_one_job)
{
    new_node(WITH_SIBLINGS, "4-7");
    add_job(MPIRUN_A, 2, "0-1");
    add_process(MPIRUN_A, "2"); /* a batch system gives out single ones on purpose */
    add_process(MPIRUN_B, "3");
    assert_kinds("");
    node.processes[1].launcher.pid = MPIRUN_B;
    assert_kinds("stacked");
    assert_string_equal(found("cpus").text, "0-1");
}

TEST(pins_own_sharing_is_no_finding_until_a_stranger_joins)
{
    new_node(TWO_BY_SIX, "1-11");
    add_process(MPIRUN_A, "0 0")->by_pin = true;
    add_process(MPIRUN_B, "0")->by_pin = true;
    assert_kinds("");
    add_process(NO_LAUNCHER, "0");
    assert_says(found("summary").text, "4 busy threads");
    assert_command("pinctl repin 3");
}

TEST(a_process_that_crowds_itself_needs_more_cores)
{
    new_node(TWO_BY_SIX, "1-11");
    add_process(MPIRUN_A, "0 0 0 0");
    assert_kinds("cramped");
    assert_says(found("command").text, "--cpus-per-rank 4");
}

TEST(system_time_is_polling_only_without_another_cause)
{
    static const struct {
        struct usage usage;
        const char *kinds;
    } cases[] = {
        {{.user = 30, .system = 70, .runnable = 100}, "polling"},
        {{.user = 5, .system = 15, .runnable = 100}, "polling"},
        {{.user = 80, .system = 20, .runnable = 100}, ""},
        {{.user = 1, .system = 3, .runnable = 100}, ""},
        {{.user = 10, .system = 40, .runnable = 50}, ""},
        {{.user = 30, .system = 70, .runnable = 100, .io = 500 << 20}, ""},
        {{.user = 30, .system = 70, .runnable = 100, .faults = 300000}, "paging"},
        {{.user = 95, .system = 5, .runnable = 100, .faults = 30000}, ""},
        {{.system = 2, .major_faults = 400}, "paging"},
    };
    new_node(TWO_BY_SIX, "");
    struct process *process = add_process(MPIRUN_A, "0");
    for (size_t i = 0; i < PIN_COUNT(cases); i++) {
        process->usage = cases[i].usage;
        assert_kinds(cases[i].kinds);
    }
    process->age = 1;
    assert_kinds("");
    process->age = 60;
    process->launcher.pid = NO_LAUNCHER;
    assert_kinds("");
}

TEST(memory_is_far_when_most_and_much_of_it_is)
{
    new_node(TWO_BY_SIX, "");
    struct process *process = add_process(MPIRUN_A, "7");
    give_memory(process, 60, 1);
    assert_kinds("");
    give_memory(process, 900, 1100);
    assert_kinds("");
    give_memory(process, 1536, 512);
    assert_says(found("evidence").text, "node 1, with 1.5 GiB of its 2 GiB in node 0");
    assert_command("migratepages 1 0 1");
    assign(process->busy_cpus, "5-6");
    assert_kinds("");
}

struct counts {
    unsigned disk, card, received;
};

/* CPU 1 is offline, and so has a column in only one of the files. */
static struct interrupts read_counts(const char *root, struct counts counts)
{
    char text[512];
    snprintf(text, sizeof text,
             "           CPU0       CPU2\n"
             "  16:          7 %10u  IO-APIC  16-fasteoi   ahci, i801_smbus\n"
             "  24:          0 %10u  PCI-MSI 524288-edge      eth0-rx-\033\n"
             " LOC:    1000000 %10u  Local timer interrupts\n"
             " ERR:          0\n",
             counts.disk, counts.card, 9 * counts.card);
    tree_write(root, text, "proc/interrupts");
    snprintf(text, sizeof text, "    CPU0  CPU1  CPU2\n  NET_RX:  0  0  %u\n", counts.received);
    tree_write(root, text, "proc/softirqs");
    struct interrupts table;
    assert_int_equal(interrupts_read(&table, root, node.ncpus, NULL), 0);
    return table;
}

static void interrupt_for_a_second(const char *root, struct counts first, struct counts last)
{
    new_node(TWO_BY_SIX, "");
    node.cpus[2].percent.interrupt = 25;
    struct interrupts before = read_counts(root, first), after = read_counts(root, last);
    interrupts_compare(&node, &before, &after, 1000);
    interrupts_clear(&before);
    interrupts_clear(&after);
}

static void the_device_is_the_one_that_interrupts_most(void **state)
{
    struct counts first = {10, UINT32_MAX - 999, 0};
    interrupt_for_a_second(*state, first, (struct counts){50, 7000, 8000});
    assert_says(found("evidence").text, "CPU 2: 25 % of its time, for eth0-rx-? (IRQ 24, 8000 a");
    assert_command("pinctl drain 2 --reason interrupts");
    node.cpus[2].percent.interrupt = 9;
    assert_kinds("");

    interrupt_for_a_second(*state, first, (struct counts){9010, first.card, 0});
    assert_says(found("evidence").text, "for ahci, i801_smbus (IRQ 16");
    assign(node.drained, "2");
    assert_kinds("");
}

static void soft_interrupts_alone_are_a_polled_card_or_loopback(void **state)
{
    struct counts first = {10, 5000, 0};
    interrupt_for_a_second(*state, first, (struct counts){10, 5000, 400});
    assert_says(found("evidence").text, "eth0-rx-? (IRQ 24, a guess");
    interrupt_for_a_second(*state, first, (struct counts){30, 5000, 90000});
    assert_kinds("");
    interrupt_for_a_second(*state, first, first);
    assert_kinds("");
}

TEST(a_quota_counts_when_it_throttles_often)
{
    new_node(TWO_BY_SIX, "");
    node.quotas = xcalloc(node.nquotas = 1, sizeof *node.quotas);
    *node.quotas = (struct quota_use){.quota = 2.5, .periods = 8, .throttled = 1};
    add_process(NO_LAUNCHER, "");
    assert_kinds("");
    node.quotas->throttled = 2;
    assert_command("pinrun -n 2 PROGRAM");
    node.quotas->periods = 75;
    assert_kinds("");
}

static void add_ports(const char *first_state, const char *second_state)
{
    new_node(TWO_BY_SIX, "");
    node.ports = xcalloc(node.nports = 2, sizeof *node.ports);
    snprintf(node.ports[0].port.state, PIN_PORT_TEXT, "%s", first_state);
    snprintf(node.ports[1].port.state, PIN_PORT_TEXT, "%s", second_state);
}

TEST(a_spare_port_may_be_down)
{
    add_ports("ACTIVE", "DOWN");
    assert_kinds("port");
    node.ports[1].never_used = true;
    assert_kinds("");
    add_ports("INIT", "DOWN");
    node.ports[0].never_used = node.ports[1].never_used = true;
    assert_kinds("port port");
    assert_says(found("advice").text, "opensm");
}

TEST(locked_memory_matters_with_an_active_port_and_not_to_root)
{
    add_ports("ACTIVE", "ACTIVE");
    node.memlock = node.most_memlock = 8 << 20;
    assert_kinds("");
    node.caller = 1000;
    assert_says(found("command").text, "limits.d");
    node.most_memlock = SAMPLE_UNLIMITED;
    assert_command("ulimit -l hard");

    node.memlock = SAMPLE_UNLIMITED;
    struct process *rank = add_process(MPIRUN_A, "");
    rank->uid = 1001;
    rank->memlock = 64 << 10;
    assert_says(found("evidence").text, "its limit is 64 KiB");
    node.nports = 0;
    assert_kinds("");
}

TEST(a_command_never_ends_in_part_of_a_pid)
{
    struct phrase command = {"kill"};
    for (int i = 0; i < 1000; i++)
        phrase_add(&command, " %d", 1234567);
    assert_string_equal(strrchr(command.text, ' '), " 1234567");
}

/* An unpinned process that has used so much of one CPU. */
static struct process *add_unpinned(int cpu, int64_t percent)
{
    struct process *process = add_process(NO_LAUNCHER, "");
    assign(process->mask, "0-11");
    process->load =
        (struct cpu_use){percent, xcalloc(node.ncpus, sizeof(int64_t)), .unpinned = true};
    process->load.by_cpu[cpu] = percent;
    return process;
}

TEST(unpinned_load_counts_when_a_rank_waits_for_the_cpu_that_it_is_on)
{
    new_node(TWO_BY_SIX, "6-11");
    add_process(MPIRUN_A, "0");
    add_unpinned(0, 50);
    assert_kinds(""); /* the rank sleeps meanwhile */
    node.processes[0].usage.waiting = 50;
    assert_kinds("unpinned");
    add_unpinned(7, 100);
    node.caller = 1000;
    assert_command("sudo taskset -a -p -c 6-11 3; sudo taskset -a -p -c 6-11 2");
    assign(node.free_cpus, "");
    assert_command("pinctl run --cores 1 -- PROGRAM");

    node.processes[1].load.by_cpu[0] = 0;
    assert_kinds(""); /* a quota holds the rank back, say */
    node.processes[1].load.by_cpu[0] = node.processes[0].usage.waiting = 5;
    assert_kinds("");
    node.processes[1].load.steady = true;
    assert_kinds("unpinned"); /* what a favoured job leaves to others */
    node.processes[1].launcher.pid = MPIRUN_A;
    assert_kinds("");
}

TEST(hidden_load_counts_when_a_rank_waits_and_its_cpu_does_more_than_can_be_seen)
{
    new_node(TWO_BY_SIX, "");
    add_process(MPIRUN_A, "0")->usage.waiting = 50;
    node.partial = true;
    node.cpus[0] = (struct cpu_sample){.percent.user = 100, .seen = 95};
    assert_kinds("");
    node.cpus[0].seen = 50;
    assert_string_equal(found("summary").text, "Other work takes CPU time from jobs on CPU 0");
}

TEST(memory_runs_out_at_the_rate_of_all_that_grow_under_one_limit)
{
    new_node(TWO_BY_SIX, "");
    struct memory_growth growth = {.rate = 1 << 20, .room = 100LL << 30};
    add_process(NO_LAUNCHER, "")->growth = growth;
    assert_kinds("");
    add_process(NO_LAUNCHER, "")->growth = growth;
    assert_says(found("summary").text, "runs out in 14 hours");
    add_process(MPIRUN_A, "")->growth = (struct memory_growth){0, 1 << 20, 600 << 20, 1 << 30};
    assert_says(found("summary").text, "runs out in 10 minutes");
    assert_command("pinrun --mem-per-rank SIZE PROGRAM");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_is_an_overload_unless_a_usable_core_is_free),
        cmocka_unit_test(wide_masks_are_stacked_when_their_cores_are_too_few),
        cmocka_unit_test(hardware_threads_are_for_one_job),
        cmocka_unit_test(pins_own_sharing_is_no_finding_until_a_stranger_joins),
        cmocka_unit_test(a_process_that_crowds_itself_needs_more_cores),
        cmocka_unit_test(system_time_is_polling_only_without_another_cause),
        cmocka_unit_test(memory_is_far_when_most_and_much_of_it_is),
        tree_test(the_device_is_the_one_that_interrupts_most),
        tree_test(soft_interrupts_alone_are_a_polled_card_or_loopback),
        cmocka_unit_test(a_quota_counts_when_it_throttles_often),
        cmocka_unit_test(a_spare_port_may_be_down),
        cmocka_unit_test(locked_memory_matters_with_an_active_port_and_not_to_root),
        cmocka_unit_test(unpinned_load_counts_when_a_rank_waits_for_the_cpu_that_it_is_on),
        cmocka_unit_test(
            hidden_load_counts_when_a_rank_waits_and_its_cpu_does_more_than_can_be_seen),
        cmocka_unit_test(memory_runs_out_at_the_rate_of_all_that_grow_under_one_limit),
        cmocka_unit_test(a_command_never_ends_in_part_of_a_pid),
    };
    return cmocka_run_group_tests(tests, NULL, drop_node);
}
