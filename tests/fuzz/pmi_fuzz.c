/* Part 0 has the lines that three of a world's five ranks send to their agent; a digit in front
 * chooses the rank, "2" after that sends the rest as a PMI-2 message, and "!" ends the rank's
 * process. Part 1 is what other hosts bring to a barrier, and any host file of a spawn. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/wireup/pmi/pmi.h"
#include "launcher/head/spawn.h"
#include "launcher/util/value.h"
#include "tests/fuzz/fuzz.h"

static const int ranks[] = {0, 1, 4};
static const struct layout layout = {.size = 5,
                                     .runs =
                                         (struct run[]){{0, 2, 0, 0}, {2, 2, 1, 0}, {4, 1, 0, 1}},
                                     .nruns = 3,
                                     .names.count = 2};

static void on_event(void *context, const struct mpi_event *event)
{
    (void)context;
    assert(event->local_rank < PIN_COUNT(ranks));
}

static void on_reply(void *context, size_t local_rank, const char *reply)
{
    (void)context;
    assert(local_rank < PIN_COUNT(ranks));
    if (strncmp(reply, "cmd=", strlen("cmd=")) != 0)
        assert(strtoul(reply, NULL, 10) == strlen(reply) - 6);
    else if (strncmp(reply, "cmd=initack", strlen("cmd=initack")) != 0)
        assert(strchr(reply, '\n') == reply + strlen(reply) - 1);
}

static void on_barrier(void *pmi, const char *group, size_t nhosts, const char *news, size_t length)
{
    assert(nhosts == 1 || nhosts == 2);
    pmi_leave_barrier(*(struct pmi **)pmi, group, news, length);
}

static void on_ask(void *pmi, size_t local_rank, json_object *request)
{
    struct pin_error err;
    struct job first = {.hosts = split_words("a b")}, job;
    bool spawns = spawn_describe_job(&job, request, &(struct segment){0}, &first, &err) == 0;
    if (spawns)
        fuzz_plan(&job);
    pmi_answer(*(struct pmi **)pmi, local_rank, spawns || local_rank ? request : NULL);
    job_clear(&job);
    job_clear(&first);
    json_object_put(request);
}

static void send_line(struct pmi *pmi, size_t local_rank, const char *line)
{
    struct evbuffer *input = must(evbuffer_new());
    if (*line == '!')
        pmi_disconnect(pmi, local_rank);
    else if (*line == '2')
        evbuffer_add_printf(input, "%6zu%s", strlen(line + 1), line + 1);
    else
        evbuffer_add_printf(input, "%s\n", line);
    pmi_receive(pmi, local_rank, input);
    evbuffer_free(input);
}

void fuzz(void)
{
    struct pmi *pmi = pmi_create(&(struct pmi_config){.kvs_name = "kvs",
                                                      .layout = &layout,
                                                      .ranks = ranks,
                                                      .nranks = PIN_COUNT(ranks),
                                                      .listener = {on_event, NULL},
                                                      .reply = on_reply,
                                                      .barrier = on_barrier,
                                                      .ask = on_ask,
                                                      .context = &pmi});
    for (char *rest = parts[0].text, *line; (line = strsep(&rest, "\n"));) {
        size_t rank = isdigit((unsigned char)*line) ? (size_t)(*line++ - '0') : 0;
        send_line(pmi, rank % PIN_COUNT(ranks), line);
    }
    pmi_leave_barrier(pmi, "", parts[1].text, parts[1].length);
    pmi_destroy(pmi);
}
