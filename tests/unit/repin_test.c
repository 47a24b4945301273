#include <sys/wait.h>
#include <unistd.h>

#include "libpin/sys/proc.h"
#include "pinctl/repin/move.h"
#include "pinctl/repin/plan.h"
#include "pinctl/sample/stacks.h"
#include "tests/unit/sample_fixture.h"

/* Moves a process if it is stacked, and gives the CPUs that it went to. */
static struct pin_text move_process_at(size_t index)
{
    struct process *process = &node.processes[index];
    struct stacks stacks;
    hwloc_bitmap_t to = hwloc_bitmap_alloc();
    assert_int_equal(stacks_find(&stacks, &node, NULL), 0);
    hwloc_const_bitmap_t stack = stacks_holding(&stacks, &node, process, false);
    if (stack)
        assert_int_equal(plan_choose(&node, process, stack, to, NULL), 0);
    if (!hwloc_bitmap_iszero(to))
        assert_int_equal(plan_apply(&node, process, to), 0);
    struct pin_text chosen = pin_set_text(to);
    hwloc_bitmap_free(to);
    stacks_clear(&stacks);
    return chosen;
}

#define assert_goes_to(index, cpus) assert_string_equal(move_process_at(index).text, cpus)

TEST(each_gets_a_core_of_its_own_and_the_last_one_stays)
{
    new_node(TWO_BY_SIX, "1,6-11");
    add_job(NO_LAUNCHER, 3, "0");
    assert_goes_to(2, "1");
    assert_goes_to(1, "6");
    assert_goes_to(0, "");
}

TEST(a_rank_goes_near_its_memory_or_else_stays_in_its_node)
{
    new_node(TWO_BY_SIX, "0-6,8-11");
    add_job(NO_LAUNCHER, 3, "7");
    give_memory(&node.processes[2], 500, 10);
    assert_goes_to(2, "0");
    assert_goes_to(1, "6");
}

TEST(cpusets_and_reservations_hold_and_idle_cores_come_first)
{
    new_node(TWO_BY_SIX, "1-11");
    add_job(NO_LAUNCHER, 5, "0");
    assign(node.reserved, "1,10");
    assign(node.processes[4].cpuset, "0-1");
    assert_goes_to(4, "");
    assign(node.processes[4].cpuset, "0-1,9");
    assert_goes_to(4, "9");

    struct job batch_job = {.cpus = set_from("0,10")};
    node.processes[3].reservation = node.processes[2].reservation = &batch_job;
    assert_goes_to(3, "10");
    assert_goes_to(2, "");
    hwloc_bitmap_free(batch_job.cpus);

    node.cpus[2].percent.user = 100;
    node.cpus[3].percent.interrupt = 30;
    assert_goes_to(1, "4");
}

TEST(threads_keep_cores_of_their_own)
{
    new_node(TWO_BY_SIX, "3-4,6-11");
    add_process(MPIRUN_A, "0 1 2");
    add_process(MPIRUN_B, "0 1 2");
    assert_goes_to(1, "6-8");
    assert_set(node.processes[1].busy[0].mask, "6");
    assert_set(node.processes[1].busy[2].mask, "8");
}

TEST(a_rank_keeps_its_share_of_a_wide_mask_while_there_is_room)
{
    new_node(TWO_BY_SIX, "6-9");
    add_job(MPIRUN_A, 6, "0-5");
    add_job(MPIRUN_B, 2, "0-5");
    assert_goes_to(7, "6-8");
    assert_goes_to(6, "9");
    assert_goes_to(5, "");
}

TEST(a_rank_gets_all_hardware_threads_of_its_core)
{
    new_node(WITH_SIBLINGS, "2-7");
    add_job(NO_LAUNCHER, 2, "0-1");
    assert_goes_to(1, "2-3");
    assert_set(node.free_cpus, "4-7");
}

static struct pin_text mask_of(pid_t pid)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    assert_int_equal(pin_affinity_get(pid, mask), 0);
    struct pin_text list = pin_set_text(mask);
    hwloc_bitmap_free(mask);
    return list;
}

/* A real process, as a sample has it. With a reservation, its move needs no daemon. */
static struct process *add_child(pid_t pid)
{
    static const struct job batch_job;
    struct pin_proc info;
    assert_int_equal(pin_proc_read(pid, &info), 0);
    struct process *child = add_process(NO_LAUNCHER, mask_of(pid).text);
    child->pid = child->busy->id = pid;
    child->started = info.started;
    child->uid = geteuid();
    child->reservation = &batch_job;
    return child;
}

TEST(only_the_process_that_was_seen_is_moved)
{
    struct pin_text own = mask_of(0);
    if (!strpbrk(own.text, ",-")) {
        print_message("this needs two CPUs\n");
        skip();
    }
    new_node(NULL, "");
    int lifeline[2];
    assert_int_equal(pipe(lifeline), 0);
    pid_t pid = fork();
    if (pid == 0)
        _exit(close(lifeline[1]) + (int)read(lifeline[0], &(char){0}, 1));
    struct process *child = add_child(pid);
    hwloc_bitmap_t to = set_from(own.text);
    hwloc_bitmap_singlify(to);

    child->started--; /* the one that had this pid before */
    assert_int_equal(move_process(&node, child, to, NULL), MOVE_STALE);
    assert_string_equal(mask_of(pid).text, own.text);
    child->started++;
    assert_int_equal(move_process(&node, child, to, NULL), MOVE_DONE);
    assert_set(to, mask_of(pid).text);
    assert_int_equal(move_process(&node, child, child->busy_cpus, NULL), MOVE_STALE);

    close(lifeline[0]);
    close(lifeline[1]);
    assert_int_equal(waitpid(pid, NULL, 0), pid);
    assert_int_equal(move_process(&node, child, to, NULL), MOVE_STALE);
    hwloc_bitmap_free(to);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_gets_a_core_of_its_own_and_the_last_one_stays),
        cmocka_unit_test(a_rank_goes_near_its_memory_or_else_stays_in_its_node),
        cmocka_unit_test(cpusets_and_reservations_hold_and_idle_cores_come_first),
        cmocka_unit_test(threads_keep_cores_of_their_own),
        cmocka_unit_test(a_rank_keeps_its_share_of_a_wide_mask_while_there_is_room),
        cmocka_unit_test(a_rank_gets_all_hardware_threads_of_its_core),
        cmocka_unit_test(only_the_process_that_was_seen_is_moved),
    };
    return cmocka_run_group_tests(tests, NULL, drop_node);
}
