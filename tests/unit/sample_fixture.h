/* Made-up samples of a node, for the tests of doctor and repin. */
#pragma once

#include "pinctl/sample/sample.h"
#include "tests/unit/place_fixture.h"

#define TWO_BY_SIX "package:2 [numa] l3:1 core:6 pu:1"
#define WITH_SIBLINGS "package:1 [numa] core:4 pu:2" /* core 0 has CPUs 0 and 1 */

enum { MPIRUN_A = 100, MPIRUN_B = 200, NO_LAUNCHER = 0 };

static struct pin_topo *machine;
static struct sample node;

static inline int drop_node(void **state)
{
    (void)state;
    sample_clear(&node);
    pin_topo_free(machine);
    machine = NULL;
    return 0;
}

static inline void assign(hwloc_bitmap_t set, const char *list)
{
    assert_int_equal(hwloc_bitmap_list_sscanf(set, list), 0);
}

static inline void new_node(const char *description, const char *free_cpus)
{
    drop_node(NULL);
    machine = description ? load_machine(description) : pin_topo_load(NULL, NULL);
    assert_int_equal(sample_init(&node, machine, NULL), 0);
    assign(node.free_cpus, free_cpus);
}

/* Root's process with a busy thread for each mask in `masks`, which are set apart by spaces. Pids
 * count from 1. The result lasts until the next call. */
static inline struct process *add_process(pid_t launcher, const char *masks)
{
    struct process *process = sample_add_process(&node, (pid_t)node.nprocesses + 1);
    process->age = 60;
    process->launcher.pid = launcher;
    char list[64];
    for (int length; sscanf(masks, "%63s%n", list, &length) == 1; masks += length) {
        hwloc_bitmap_t mask = set_from(list);
        assert_int_equal(process_add_busy(process, process->pid, mask), 0);
        hwloc_bitmap_free(mask);
    }
    return process;
}

static inline void add_job(pid_t launcher, size_t nranks, const char *masks)
{
    while (nranks--)
        add_process(launcher, masks);
}

static inline void give_memory(struct process *process, int64_t mib_on_0, int64_t mib_on_1)
{
    free(process->memory);
    process->memory = calloc(node.nnuma, sizeof *process->memory);
    process->memory[0] = mib_on_0 << 20;
    process->memory[1] = mib_on_1 << 20;
}
