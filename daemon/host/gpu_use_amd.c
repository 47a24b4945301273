/* AMD's cards, through sysfs. A display does not use KFD, so it is not seen here. */
#include <stdlib.h>
#include <string.h>

#include "daemon/host/gpu_use.h"
#include "libpin/sys/proc.h"
#include "libpin/topo/kfd.h"

#define PROCESSES PIN_KFD_FOLDER "/proc"
#define CARD_FILE "/sys/class/drm/renderD%llu/device/%s"

static bool has_queue(pid_t pid, const char *gpu_id)
{
    char path[PATH_MAX], text[32];
    snprintf(path, sizeof path, PROCESSES "/%d/queues", pid);
    DIR *queues = opendir(path);
    bool found = false;
    for (const struct dirent *queue; queues && !found && (queue = readdir(queues));) {
        pin_read_textf(text, sizeof text, "%s/%s/gpuid", path, queue->d_name);
        found = strtoull(text, NULL, 10) == strtoull(gpu_id, NULL, 10);
    }
    if (queues)
        closedir(queues);
    return found;
}

/* A process that has opened KFD has this file for every card, even those that it never uses. */
static bool has_memory(pid_t pid, const char *gpu_id)
{
    char text[32];
    pin_read_textf(text, sizeof text, PROCESSES "/%d/vram_%s", pid, gpu_id);
    return strtoull(text, NULL, 10) > 0;
}

static json_object *list_holders(unsigned node)
{
    char gpu_id[32];
    pin_read_textf(gpu_id, sizeof gpu_id, PIN_KFD_FOLDER "/topology/nodes/%u/gpu_id", node);
    gpu_id[strcspn(gpu_id, "\n")] = '\0';
    json_object *holders = json_object_new_array();
    DIR *processes = *gpu_id ? opendir(PROCESSES) : NULL;
    for (pid_t pid; (pid = pin_proc_next(processes));) {
        if (has_memory(pid, gpu_id) || has_queue(pid, gpu_id))
            gpu_use_add_holder(&holders, pid);
    }
    if (processes)
        closedir(processes);
    return holders;
}

static void put_figures(json_object **card, const struct pin_kfd_node *node)
{
    static const struct {
        const char *key, *file;
    } figures[] = {{"memory_used", "mem_info_vram_used"},
                   {"memory_total", "mem_info_vram_total"},
                   {"busy_percent", "gpu_busy_percent"}};
    char text[96];
    pin_read_textf(text, sizeof text, CARD_FILE, node->render_minor, "product_name");
    text[strcspn(text, "\n")] = '\0';
    if (*text)
        pin_json_put(card, "name", pin_json_text(pin_make_printable(text)));
    for (size_t i = 0; i < PIN_COUNT(figures); i++) {
        if (pin_read_textf(text, sizeof text, CARD_FILE, node->render_minor, figures[i].file) > 0)
            pin_json_put(card, figures[i].key, pin_json_int(strtoll(text, NULL, 10)));
    }
}

void gpu_use_amd(json_object **cards)
{
    struct pin_kfd_node node;
    for (unsigned number = 0; pin_kfd_read_node("", number, &node); number++) {
        if (node.kind != PIN_KFD_GPU)
            continue;
        json_object *card = PIN_OBJECT({"address", pin_json_text(node.address.text)},
                                       {"holders", list_holders(number)});
        put_figures(&card, &node);
        pin_json_append(cards, card);
    }
}
