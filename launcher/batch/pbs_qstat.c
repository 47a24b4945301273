/* Asks the server for what no variable gives: the job's chunks, and whether it is exclusive. */
#include <stdlib.h>
#include <string.h>

#include "launcher/batch/pbs.h"

/* The attribute's value, or "", for the caller to free. qstat continues a long one after a newline
 * and a tab. */
static char *value_of(const char *output, const char *name)
{
    char *key = xformat("\n    %s = ", name);
    const char *line = strstr(output, key);
    char *value = xstrdup(line ? line + strlen(key) : ""), *to = value;
    free(key);
    for (const char *at = value; *at && (*at != '\n' || at[1] == '\t'); at++) {
        if (*at != '\n' && *at != '\t')
            *to++ = *at;
    }
    *to = '\0';
    return value;
}

/* "n1/0*8+n2/0", where a chunk of one CPU has no count. */
static void read_exec_host(struct chunks *chunks, const char *value)
{
    struct strings items = split(value, "+");
    chunks->items = xcalloc(items.count, sizeof *chunks->items);
    for (size_t i = 0; i < items.count; i++) {
        char *item = items.items[i];
        const char *star = strchr(item, '*'), *count = star ? star + 1 : "";
        if (!scan_number(&count, PIN_MAX_CPUS, &chunks->items[i].cpus))
            chunks->items[i].cpus = 1;
        item[strcspn(item, ":/")] = '\0';
        strings_add(&chunks->hosts, item);
    }
    strings_clear(&items);
}

/* The number that follows `key` in a part of a select statement, or `otherwise`. */
static size_t count_in(const char *part, const char *key, size_t otherwise)
{
    const char *at = strstr(part, key);
    size_t count;
    if (at)
        at += strlen(key);
    return at && scan_number(&at, PIN_MAX_CPUS, &count) ? count : otherwise;
}

/* "ncpus=1+2:ncpus=8:mpiprocs=2:ompthreads=4", which lists the chunks in exec_host's order. */
static void read_select(struct chunks *chunks, const char *value)
{
    struct strings parts = split(value, "+");
    size_t done = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        for (size_t n = count_in(part, "", 1); n > 0 && done < chunks->hosts.count; n--) {
            struct chunk *chunk = &chunks->items[done++];
            chunk->ranks = count_in(part, "mpiprocs=", chunk->cpus > 0);
            chunk->threads = count_in(part, "ompthreads=", 0);
        }
    }
    strings_clear(&parts);
}

void qstat_read(struct chunks *chunks, const char *output)
{
    char *exec_host = value_of(output, "exec_host");
    char *select = value_of(output, "Resource_List.select");
    char *place = value_of(output, "Resource_List.place");
    char *node_exclusive = value_of(output, "node_exclusive");
    strings_clear(&chunks->hosts);
    free(chunks->items);
    read_exec_host(chunks, exec_host);
    read_select(chunks, select);
    chunks->exclusive = strstr(place, "excl") || strcasecmp(node_exclusive, "True") == 0;
    free(exec_host);
    free(select);
    free(place);
    free(node_exclusive);
}

const struct chunks *qstat_chunks(const struct strings *env)
{
    static struct chunks chunks;
    static bool asked;
    const char *job = env_get(env, "PBS_JOBID");
    if (asked || !job)
        return &chunks;
    asked = true;
    char *qstat = pbs_find_command(env, "qstat");
    char *argv[] = {qstat, (char *)"-f", (char *)job, NULL};
    char *text = qstat ? batch_output_of(argv, env->items) : NULL;
    qstat_read(&chunks, text ?: "");
    free(text);
    free(qstat);
    return &chunks;
}
