#include "libpin/sys/cgroup.h"

#include "tests/unit/tree_fixture.h"

#define assert_quota(root, cpus) assert_float_equal(pin_cpu_quota(root), cpus, 1e-6)

static void the_tightest_ancestor_counts(void **state)
{
    tree_write(*state, "0::/batch/job:7/step\n", "proc/self/cgroup");
    tree_write(*state, "max 100000\n", "sys/fs/cgroup/batch/job:7/step/cpu.max");
    assert_quota(*state, 0);
    tree_write(*state, "800000 100000\n", "sys/fs/cgroup/batch/job:7/cpu.max");
    assert_quota(*state, 8);
    tree_write(*state, "125000 50000\n", "sys/fs/cgroup/batch/cpu.max");
    assert_quota(*state, 2.5);
}

static void a_container_sees_its_own_cgroup_as_the_top(void **state)
{
    tree_write(*state, "200000 100000\n", "sys/fs/cgroup/cpu.max");
    tree_write(*state, "0::/\n", "proc/self/cgroup");
    assert_quota(*state, 2);
    tree_write(*state, "0::/docker/4f2a\n", "proc/self/cgroup");
    assert_quota(*state, 2);
}

static void version_1(void **state)
{
    tree_write(*state, "5:cpuset:/other\n4:cpuacct,cpu:/job\n0::/\n", "proc/self/cgroup");
    tree_write(*state, "-1\n", "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us");
    tree_write(*state, "100000\n", "sys/fs/cgroup/cpu/job/cpu.cfs_period_us");
    assert_quota(*state, 0);
    tree_write(*state, "50000\n", "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us");
    assert_quota(*state, 0.5);
}

static void no_cgroups_is_no_limit(void **state)
{
    assert_quota(*state, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tree_test(the_tightest_ancestor_counts),
        tree_test(a_container_sees_its_own_cgroup_as_the_top),
        tree_test(version_1),
        tree_test(no_cgroups_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
