#include "launcher/batch/grid_engine.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* Not from PATH, where a cluster that has replaced Grid Engine may keep imitations. */
char *grid_engine_find_command(const char *name)
{
    const char *root = getenv("SGE_ROOT"), *architecture = getenv("ARC");
    if (!root || !architecture || !getenv("JOB_ID"))
        return NULL;
    char *path = xformat("%s/bin/%s/%s", root, architecture, name);
    if (access(path, X_OK) < 0)
        replace_text(&path, NULL);
    return path;
}

static bool ask_for_control_slaves(void)
{
    char *argv[] = {grid_engine_find_command("qconf"), (char *)"-sp", getenv("PE"), NULL};
    char *settings = argv[0] && argv[2] ? batch_output_of(argv, environ) : NULL;
    struct strings words = split_words(strstr(settings ?: "", "\ncontrol_slaves") ?: "");
    bool controls = words.count < 2 || !is_one_of(words.items[1], "false");
    strings_clear(&words);
    free(settings);
    free(argv[0]);
    return controls;
}

bool grid_engine_controls_slaves(void)
{
    static bool asked, controls;
    if (!asked)
        controls = ask_for_control_slaves();
    asked = true;
    return controls;
}

const struct batch_system grid_engine_system = {
    .mca_components = "gridengine rsh ssh", /* Open MPI runs qrsh as its remote shell */
    .host_lists = {"PE_HOSTFILE"},
    .read_hosts = read_hosts,
    .host_variables = "SGE_@(JOB_SPOOL_DIR|BINDING|HGR_*)",
    .starter = &grid_engine_starter,
    .job_id = "JOB_ID",
    .starter_needs = "PE_HOSTFILE",
};
