/* PMI-1: a line of NAME=VALUE fields each way. Every client begins in it. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/wireup/pmi/engine.h"

enum { MAX_VALUE = 1024, MAX_FIELDS = 8 };

/* A barrier may list every rank. */
enum { MAX_LINE = 8 * JOB_MAX_RANKS };

PIN_PRINTF(2, 3) static void reply(const struct pmi_client *client, const char *format, ...)
{
    char *line = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&line, format, args) < 0)
        must(NULL);
    va_end(args);
    pmi_send(client, line);
    free(line);
}

/* What was put through PMI-2 may have more than one line. */
static int line_length(const char *text)
{
    return (int)strcspn(text, "\n");
}

/* Only a client that came by a port asks. The port has already told which rank it is. */
static void on_initack(const struct pmi_request *request)
{
    reply(request->client, "cmd=initack\ncmd=set size=%zu\ncmd=set rank=%d\ncmd=set debug=0\n",
          request->client->pmi->config.layout->size, pmi_rank(request->client));
}

/* A rank joins here, not at its first barrier: on one host MPICH 5 has none. */
static void on_init(const struct pmi_request *request)
{
    struct pmi_client *client = request->client;
    const char *version = pmi_field(request, "pmi_version");
    pmi_join(client);
    if (strcmp(version, "2") == 0) {
        client->protocol = &pmi_v2;
        reply(client, "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
        return;
    }
    /* Version 1.2 has barriers over groups. Clients that want it ask for 1.1, like all others. */
    const struct pmi_config *config = &client->pmi->config;
    bool is_strict =
        config->needs_version_1_1 && config->needs_version_1_1(config->context, client->local_rank);
    reply(client, "cmd=response_to_init pmi_version=1 pmi_subversion=%d rc=%d\n", is_strict ? 1 : 2,
          strcmp(version, "1") == 0 ? 0 : -1);
}

static void on_get_maxes(const struct pmi_request *request)
{
    reply(request->client, "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=%d\n",
          MAX_VALUE);
}

static void on_get_appnum(const struct pmi_request *request)
{
    reply(request->client, "cmd=appnum rc=0 appnum=%zu\n", pmi_appnum(request->client));
}

static void on_get_my_kvsname(const struct pmi_request *request)
{
    reply(request->client, "cmd=my_kvsname rc=0 kvsname=%s\n",
          request->client->pmi->config.kvs_name);
}

static void on_get_universe_size(const struct pmi_request *request)
{
    reply(request->client, "cmd=universe_size rc=0 size=%zu\n",
          request->client->pmi->config.layout->world_info.universe);
}

static void on_put(const struct pmi_request *request)
{
    if (pmi_put(request->client, pmi_field(request, "key"), pmi_field(request, "value")))
        reply(request->client, "cmd=put_result rc=0\n");
}

static void on_get(const struct pmi_request *request)
{
    const char *value = pmi_get(request->client, pmi_field(request, "key"));
    if (value)
        reply(request->client, "cmd=get_result rc=0 value=%.*s\n", line_length(value), value);
    else
        reply(request->client, "cmd=get_result rc=-1 msg=key_not_found\n");
}

static void on_barrier_in(const struct pmi_request *request)
{
    pmi_enter_barrier(request->client, pmi_field(request, "group"));
}

static void leave_barrier(struct pmi_client *client, const char *group)
{
    const char *tag = strrchr(group, ':');
    reply(client, "cmd=barrier_out rc=0%s%s\n", tag ? " tag=" : "", tag ? tag + 1 : "");
}

static void on_name_request(const struct pmi_request *request)
{
    pmi_ask_about_name(request, "service");
}

static void on_spawn_line(struct pmi_client *client, char *line)
{
    if (!pmi_reserve(client, pmi_cost(line)))
        return;
    client->spawn_bytes += pmi_cost(line);
    json_object *request = pmi_spawn_take(&client->spawn, pmi_rank(client), line);
    if (!request)
        return;
    client->pmi->stored_bytes -= client->spawn_bytes;
    client->spawn_bytes = 0;
    pmi_ask_to_spawn(client, "spawn_result", request);
}

static void pass_answer(struct pmi_client *client, json_object *answer)
{
    const char *port = pin_get_text(answer, "value", NULL);
    if (answer)
        reply(client, "cmd=%s rc=0 info=ok%s%.*s\n", client->awaited, *port ? " port=" : "",
              line_length(port), port);
    else
        reply(client, "cmd=%s rc=1 info=refused msg=refused\n", client->awaited);
}

static void on_finalize(const struct pmi_request *request)
{
    pmi_finalize(request->client);
    reply(request->client, "cmd=finalize_ack rc=0\n");
}

static void on_abort(const struct pmi_request *request)
{
    pmi_notify(request->client, MPI_EVENT_ABORTED,
               (int)strtol(pmi_field(request, "exitcode"), NULL, 10), NULL);
}

static const struct pmi_command commands[] = {
    {"get", .handle = on_get},
    {"put", .handle = on_put},
    {"barrier_in", .handle = on_barrier_in},
    {"initack", .handle = on_initack},
    {"init", .handle = on_init},
    {"get_maxes", .handle = on_get_maxes},
    {"get_appnum", .handle = on_get_appnum},
    {"get_my_kvsname", .handle = on_get_my_kvsname},
    {"get_universe_size", .handle = on_get_universe_size},
    {"finalize", .handle = on_finalize},
    {"abort", .handle = on_abort},
    {"publish_name", .handle = on_name_request, .verb = "publish", .reply = "publish_result"},
    {"unpublish_name", .handle = on_name_request, .verb = "unpublish", .reply = "unpublish_result"},
    {"lookup_name", .handle = on_name_request, .verb = "lookup", .reply = "lookup_result"},
    {0},
};

/* Fields are separated by spaces, but a value is last and runs to the end of the line. */
static struct strings split(char *line)
{
    struct strings fields = {0};
    while (line && fields.count < MAX_FIELDS) {
        line += strspn(line, " ");
        bool is_value = strncmp(line, "value=", strlen("value=")) == 0;
        strings_add(&fields, strsep(&line, is_value ? "" : " "));
    }
    return fields;
}

static void serve_line(struct pmi_client *client, char *line)
{
    bool is_barrier = strncmp(line, "cmd=barrier_in ", strlen("cmd=barrier_in ")) == 0;
    int most = is_barrier ? MAX_LINE : PMI_MAX_REQUEST;
    if (strlen(line) > (size_t)most) {
        pmi_refuse_size(client, "a PMI request", most);
        return;
    }
    if (pmi_spawn_wants(&client->spawn, line)) {
        on_spawn_line(client, line);
        return;
    }
    struct pmi_request request = {.client = client, .fields = split(line)};
    request.command = pmi_find_command(&request, commands);
    if (request.command)
        request.command->handle(&request);
    strings_clear(&request.fields);
}

static int serve(struct pmi_client *client, struct evbuffer *input)
{
    char *line = evbuffer_readln(input, NULL, EVBUFFER_EOL_LF);
    if (line) {
        serve_line(client, line);
        free(line);
        return 1;
    }
    if (evbuffer_get_length(input) <= MAX_LINE)
        return 0;
    pmi_refuse_size(client, "a PMI request", MAX_LINE);
    return -1;
}

const struct pmi_protocol pmi_v1 = {serve, leave_barrier, pass_answer};
