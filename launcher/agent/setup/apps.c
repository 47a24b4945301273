#include "launcher/agent/setup/apps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TEXT = 4096 };

struct apps apps_count(const struct layout *layout, size_t nsegments)
{
    struct apps apps = {nsegments, xcalloc(nsegments, sizeof *apps.sizes),
                        xcalloc(nsegments, sizeof *apps.first_ranks)};
    for (const struct run *run = layout->runs; run < layout->runs + layout->nruns; run++) {
        if (run->segment >= nsegments)
            continue;
        if (apps.sizes[run->segment] == 0)
            apps.first_ranks[run->segment] = run->first;
        apps.sizes[run->segment] += run->count;
    }
    return apps;
}

void apps_clear(struct apps *apps)
{
    free(apps->sizes);
    free(apps->first_ranks);
}

char *apps_list(const struct apps *apps, const size_t numbers[])
{
    char text[MAX_TEXT + 1] = "";
    for (size_t i = 0, used = 0; i < apps->count && used < MAX_TEXT; i++)
        used +=
            (size_t)snprintf(text + used, sizeof text - used, "%s%zu", i ? " " : "", numbers[i]);
    return xstrdup(text);
}

char *apps_command_line(const struct segment *segment, size_t first_word)
{
    char text[MAX_TEXT + 1] = "";
    for (size_t i = first_word, used = 0; i < segment->argv.count && used < MAX_TEXT; i++)
        used += (size_t)snprintf(text + used, sizeof text - used, "%s%s", i > first_word ? " " : "",
                                 segment->argv.items[i]);
    return xstrdup(text);
}

void apps_export(const struct layout *layout, size_t nsegments, struct strings *env)
{
    struct apps apps = apps_count(layout, nsegments);
    char *sizes = apps_list(&apps, apps.sizes), *first_ranks = apps_list(&apps, apps.first_ranks);
    env_set(env, "OMPI_NUM_APP_CTX", "%zu", apps.count);
    env_set(env, "OMPI_APP_CTX_NUM_PROCS", "%s", sizes);
    env_set(env, "OMPI_FIRST_RANKS", "%s", first_ranks);
    env_set(env, "OMPI_MCA_orte_ess_num_procs", "%zu", layout->size);
    free(sizes);
    free(first_ranks);
    apps_clear(&apps);
}

/* Without the last two it takes the arguments of MPI_Init, which say more than "sh -c SCRIPT". */
void apps_export_command(const struct segment *segment, struct strings *env)
{
    env_set(env, "OMPI_MCA_initial_wdir", "%s", segment->directory);
    const struct strings *argv = &segment->argv;
    if (argv->count > 1 && strcmp(argv->items[1], "-c") == 0)
        return;
    char *arguments = apps_command_line(segment, 1);
    env_set(env, "OMPI_COMMAND", "%s", basename(argv->items[0]));
    if (*arguments)
        env_set(env, "OMPI_ARGV", "%s", arguments);
    free(arguments);
}
