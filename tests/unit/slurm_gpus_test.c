/* The requests that only a newer Slurm makes, or that the cluster's tests leave out. */
#include <unistd.h>

#include "launcher/batch/batch.h"
#include "launcher/util/value.h"
#include "tests/unit/tree_fixture.h"

/* `expected` lists the GPUs of the first local ranks, parted by spaces. */
static void assert_launch(struct task_numbers *taken, const char *variables, const char *typed,
                          const char *expected)
{
    struct strings lists = split_words(expected), settings = split_words(typed);
    for (size_t rank = 0; rank < lists.count; rank++) {
        struct strings env = split_words(variables);
        env_set(&env, "SLURM_JOB_ID", "%d", getpid());
        env_default(&env, "CUDA_VISIBLE_DEVICES", "0,1,2,3");
        batch_bind_gpus(&env, &settings, &(struct batch_rank){rank, .taken = taken});
        assert_string_equal(env_get(&env, "CUDA_VISIBLE_DEVICES"), lists.items[rank]);
        strings_clear(&env);
    }
    strings_clear(&lists);
    strings_clear(&settings);
}

static void assert_gpus(const char *variables, const char *typed, const char *expected)
{
    struct task_numbers taken = {0};
    assert_launch(&taken, variables, typed, expected);
    task_numbers_release(&taken);
}

static void launches_that_run_at_once_get_the_least_used_gpus(void **state)
{
    (void)state;
    struct task_numbers launches[4] = {0};
    assert_launch(&launches[0], "SLURM_GPUS_PER_TASK=1", "", "0");
    assert_launch(&launches[1], "SLURM_GPUS_PER_TASK=1", "", "1 2");
    task_numbers_release(&launches[0]);
    assert_launch(&launches[2], "SLURM_GPUS_PER_TASK=1", "", "0 3 1");
    assert_launch(&launches[3], "SLURM_GPUS_PER_TASK=1", "", "0 2 3 1");
    for (size_t i = 0; i < PIN_COUNT(launches); i++)
        task_numbers_release(&launches[i]);
}

static void a_count_for_each_task_is_read_in_every_spelling(void **state)
{
    (void)state;
    assert_gpus("SLURM_TRES_PER_TASK=cpu=4,gres/gpu:a100=2", "", "0,1 2,3 0,1");
    assert_gpus("SLURM_TRES_PER_TASK=gres:gpu:1", "", "0 1 2 3 0");
    assert_gpus("SLURM_TRES_PER_TASK=cpu=2", "", "0,1,2,3 0,1,2,3");
    assert_gpus("SLURM_GPUS_PER_TASK=a100:1,v100:1", "", "0,1 2,3");
    assert_gpus("SLURM_GPUS_PER_TASK=0", "", "0,1,2,3");
    assert_gpus("SLURM_GPUS_PER_TASK=1 CUDA_VISIBLE_DEVICES=MIG-a,MIG-b", "", "MIG-a MIG-b");
}

static void a_binding_or_the_command_line_overrides_the_count(void **state)
{
    (void)state;
    assert_gpus("SLURM_GPUS_PER_TASK=1 SLURM_TRES_BIND=gres/gpu:none", "", "0,1,2,3 0,1,2,3");
    assert_gpus("SLURM_TRES_BIND=gres/gpu:verbose,mask:0x3*2,0xc+gres/nic:closest", "",
                "0,1 0,1 2,3 0,1");
    assert_gpus("SLURM_GPU_BIND=map_gpu:3,9", "", "3 0 3");
    assert_gpus("SLURM_GPU_BIND=single:2", "", "0 0 1 1");
    assert_gpus("SLURM_GPUS_PER_TASK=1", "CUDA_VISIBLE_DEVICES=0,1,2,3", "0,1,2,3 0,1,2,3");
}

static void assert_closest(const char *root, const char *visible, const char *cpus,
                           const char *expected)
{
    struct strings env = split_words("SLURM_JOB_ID=1 SLURM_GPU_BIND=verbose,closest");
    env_set(&env, "CUDA_VISIBLE_DEVICES", "%s", visible);
    hwloc_bitmap_t set = cpus ? pin_set_parse(cpus, NULL) : NULL;
    batch_bind_gpus(&env, &(struct strings){0}, &(struct batch_rank){0, set, root, NULL});
    assert_string_equal(env_get(&env, "CUDA_VISIBLE_DEVICES"), expected);
    hwloc_bitmap_free(set);
    strings_clear(&env);
}

static void closest_gives_the_jobs_gpus_that_are_near_the_ranks_cpus(void **state)
{
    for (int gpu = 0; gpu < 4; gpu++) {
        char *uuid = xformat("GPU UUID: GPU-a%d\n", gpu);
        tree_write(*state, uuid, "proc/driver/nvidia/gpus/0000:0%d:00.0/information", gpu);
        tree_write(*state, gpu < 2 ? "0-5\n" : "6-11\n",
                   "sys/bus/pci/devices/0000:0%d:00.0/local_cpulist", gpu);
        free(uuid);
    }
    assert_closest(*state, "0,1,2,3", "1", "0,1");
    assert_closest(*state, "1,2,3", "6-7", "2,3");
    assert_closest(*state, "1,2", "5-6", "1,2");
    assert_closest(*state, "GPU-a0,GPU-a3", "11", "GPU-a3");
    assert_closest(*state, "0,1", "11", "0,1");
    assert_closest(*state, "0,1,2,3", NULL, "0,1,2,3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_count_for_each_task_is_read_in_every_spelling),
        cmocka_unit_test(a_binding_or_the_command_line_overrides_the_count),
        cmocka_unit_test(launches_that_run_at_once_get_the_least_used_gpus),
        tree_test(closest_gives_the_jobs_gpus_that_are_near_the_ranks_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
