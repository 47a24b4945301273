/* Grid Engine: a job's hosts and slots, from the file that PE_HOSTFILE names. */
#include "launcher/batch/system.h"
#include "launcher/util/lines.h"

static int read_line(void *allocation, char *line, size_t number, struct pin_error *err)
{
    (void)number;
    struct strings words = split_words(line); /* host, slots, queue, processors */
    int result = allocation_add(allocation, words.items[0], words.items[1], err);
    strings_clear(&words);
    return result;
}

static int read_hosts(struct allocation *allocation, const char *path, struct pin_error *err)
{
    if (lines_read(path, read_line, allocation, err) < 0)
        return -1;
    return allocation->list->count ? 0 : refuse(err, "%.200s names no host; use -hosts", path);
}

const struct batch_system grid_engine_system = {
    .mca_components = "gridengine",
    .host_lists = {"PE_HOSTFILE"},
    .read_hosts = read_hosts,
};
