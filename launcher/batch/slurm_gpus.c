/* An agent sees all of its job's GPUs on its host. Each rank gets those that srun would give a
 * task, by the rules of --gpu-bind. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/batch/slurm.h"
#include "libpin/client/gpu_inventory.h"
#include "libpin/sys/cpuset.h"

/* Those in which Slurm lists a task's GPUs. */
static const char *const lists[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                    "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"};

struct binding {
    enum { BIND_NONE, BIND_PER_TASK, BIND_SINGLE, BIND_MAP, BIND_MASK, BIND_CLOSEST } kind;
    const char *argument;
    size_t count;                        /* GPUs a task, or tasks a GPU */
    struct pin_gpu_inventory *inventory; /* for BIND_CLOSEST */
};

/* The GPUs in a request such as "2" or "a100:1,v100:1". With the `prefix` "gres", it is one such as
 * "cpu=4,gres/gpu:a100=2". */
static size_t count_gpus(const char *request, const char *prefix)
{
    struct strings items = split(request ?: "", ",");
    size_t sum = 0;
    for (size_t i = 0; i < items.count; i++) {
        struct strings fields = split(items.items[i], "/:=");
        bool is_gpu = !prefix || (fields.count > 1 && strcmp(fields.items[0], prefix) == 0 &&
                                  strcmp(fields.items[1], "gpu") == 0);
        if (is_gpu && *items.items[i]) {
            const char *last = fields.items[fields.count - 1];
            size_t count;
            sum += scan_number(&last, JOB_MAX_RANKS, &count) && !*last ? count : 1;
        }
        strings_clear(&fields);
    }
    strings_clear(&items);
    return sum;
}

static size_t gpus_per_task(const struct strings *env)
{
    return count_gpus(env_get(env, "SLURM_GPUS_PER_TASK"), NULL)
               ?: count_gpus(env_get(env, "SLURM_TRES_PER_TASK"), "gres");
}

static size_t tasks_per_gpu(const struct strings *env)
{
    return count_gpus(env_get(env, "SLURM_NTASKS_PER_GPU"), NULL);
}

bool slurm_gpus_are_counted_across_hosts(const struct strings *env)
{
    return count_gpus(env_get(env, "SLURM_GPUS"), NULL) || gpus_per_task(env) || tasks_per_gpu(env);
}

static struct binding parse_binding(const char *text)
{
    static const struct {
        const char *prefix;
        unsigned kind;
    } kinds[] = {{"per_task:", BIND_PER_TASK}, {"single:", BIND_SINGLE}, {"map_gpu:", BIND_MAP},
                 {"map:", BIND_MAP},           {"mask_gpu:", BIND_MASK}, {"mask:", BIND_MASK},
                 {"closest", BIND_CLOSEST}};
    text = after_prefix(text, "verbose,") ?: text;
    for (size_t i = 0; i < PIN_COUNT(kinds); i++) {
        const char *argument = after_prefix(text, kinds[i].prefix);
        if (argument)
            return (struct binding){kinds[i].kind, argument,
                                    .count = MAX(strtoul(argument, NULL, 10), 1)};
    }
    return (struct binding){.kind = BIND_NONE};
}

static struct binding find_binding(const struct strings *env)
{
    const char *of_gpus = env_get(env, "SLURM_GPU_BIND");
    const char *of_tres = strstr(env_get(env, "SLURM_TRES_BIND") ?: "", "gpu:");
    if (of_gpus || of_tres)
        return parse_binding(of_gpus ?: of_tres + strlen("gpu:"));
    if (tasks_per_gpu(env))
        return (struct binding){BIND_SINGLE, .count = tasks_per_gpu(env)};
    return (struct binding){gpus_per_task(env) ? BIND_PER_TASK : BIND_NONE,
                            .count = gpus_per_task(env)};
}

/* The task's entry of a list such as "0*2,0x3", which repeats. */
static unsigned long entry_for(const char *list, size_t task)
{
    for (char *at = (char *)list;; at = *at == ',' ? at + 1 : (char *)list) {
        unsigned long value = strtoul(at, &at, 0);
        size_t repeats = *at == '*' ? strtoul(at + 1, &at, 10) : 1;
        if (task < MAX(repeats, 1))
            return value;
        task -= MAX(repeats, 1);
    }
}

/* Slurm goes by the cores in gres.conf, which are to be those that the kernel names here. */
static bool is_near(const struct pin_inventory_gpu *gpu, const struct batch_rank *rank)
{
    char list[4096];
    pin_read_textf(list, sizeof list, "%s/sys/bus/pci/devices/%s/local_cpulist", rank->root,
                   gpu->address.text);
    list[strcspn(list, "\n")] = '\0';
    hwloc_bitmap_t cpus = pin_set_parse(list, NULL);
    bool near = cpus && hwloc_bitmap_intersects(cpus, rank->cpus);
    hwloc_bitmap_free(cpus);
    return near;
}

/* `name` is a number or a UUID. */
static bool is_closest(const char *name, const struct pin_gpu_inventory *inventory,
                       const struct batch_rank *rank)
{
    size_t number = 0;
    if (!scan_number(&name, PIN_MAX_DEVICES, &number)) {
        while (number < inventory->count && strcmp(inventory->items[number].uuid, name) != 0)
            number++;
    }
    return number < inventory->count && is_near(&inventory->items[number], rank);
}

/* Like a step of `srun --exact`, a launch gets other GPUs than those that run beside it. Ranks
 * beyond the tasks that were asked for start again at the first GPU. */
static size_t find_task(const struct binding *binding, const struct strings *env, const char *list,
                        const struct batch_rank *rank)
{
    if (binding->kind != BIND_PER_TASK && binding->kind != BIND_SINGLE)
        return rank->local_rank;
    struct strings gpus = split(list, ",");
    size_t ntasks =
        binding->kind == BIND_SINGLE ? gpus.count * binding->count : gpus.count / binding->count;
    char *pool = xformat("%s-%s", env_get(env, "SLURM_JOB_ID"), list);
    size_t task = task_numbers_take(rank->taken, pool, MAX(ntasks, 1), rank->local_rank);
    free(pool);
    strings_clear(&gpus);
    return task;
}

static bool is_bound(const struct binding *binding, const struct batch_rank *rank, size_t task,
                     const struct strings *gpus, size_t index)
{
    if (binding->kind == BIND_CLOSEST)
        return rank->cpus && is_closest(gpus->items[index], binding->inventory, rank);
    if (binding->kind == BIND_PER_TASK)
        return index / binding->count == task;
    if (binding->kind == BIND_SINGLE)
        return index == task / binding->count;
    const char *name = gpus->items[index];
    size_t number, entry = entry_for(binding->argument, task);
    if (!scan_number(&name, PIN_MAX_DEVICES, &number)) /* a UUID */
        number = index;
    return binding->kind == BIND_MAP ? number == entry : number < 64 && (entry >> number & 1);
}

static void narrow(struct strings *env, const char *name, const struct binding *binding,
                   const struct batch_rank *rank)
{
    struct strings gpus = split(env_get(env, name), ",");
    size_t task = find_task(binding, env, env_get(env, name), rank);
    bool has_any = false;
    for (size_t i = 0; i < gpus.count; i++) {
        if (!is_bound(binding, rank, task, &gpus, i))
            continue;
        env_set(env, name, "%s%s%s", has_any ? env_get(env, name) : "", has_any ? "," : "",
                gpus.items[i]);
        has_any = true;
    }
    if (!has_any && binding->kind != BIND_CLOSEST) /* with none near, all are as close */
        env_set(env, name, "%s", gpus.items[0]);
    strings_clear(&gpus);
}

void slurm_bind_gpus(struct strings *env, const struct strings *typed,
                     const struct batch_rank *rank)
{
    struct binding binding = find_binding(env);
    for (size_t i = 0; i < PIN_COUNT(lists); i++) {
        if (binding.kind == BIND_NONE || env_get(typed, lists[i]))
            return;
    }
    if (binding.kind == BIND_CLOSEST) {
        binding.inventory = xcalloc(1, sizeof *binding.inventory);
        if (pin_inventory_gpus(rank->root, binding.inventory) < 0)
            must(NULL);
    }
    for (size_t i = 0; i < PIN_COUNT(lists); i++) {
        if (*(env_get(env, lists[i]) ?: ""))
            narrow(env, lists[i], &binding, rank);
    }
    free(binding.inventory);
    /* AMD's runtimes would count these within ROCR_VISIBLE_DEVICES, and find nothing. */
    if (env_get(env, "ROCR_VISIBLE_DEVICES") && access("/dev/kfd", F_OK) == 0) {
        env_unset(env, "CUDA_VISIBLE_DEVICES");
        env_unset(env, "GPU_DEVICE_ORDINAL");
    }
}
