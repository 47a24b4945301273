/* PMI-2: six characters of length, and then "NAME=VALUE;" for each field. A semicolon within a
 * value is doubled. The reply to COMMAND is COMMAND-response. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/wireup/pmi/engine.h"

enum { LENGTH_DIGITS = 6 };

/* Of the "thrid" by which a client's threads each know their own reply. */
enum { MAX_THREAD_ID = 64 };

struct field {
    const char *name;
    const char *value; /* NULL leaves the field out */
};

static void add_field(struct evbuffer *body, struct field field)
{
    if (!field.value)
        return;
    evbuffer_add_printf(body, "%s=", field.name);
    for (const char *end; (end = strchr(field.value, ';')); field.value = end + 1)
        evbuffer_add_printf(body, "%.*s;;", (int)(end - field.value), field.value);
    evbuffer_add_printf(body, "%s;", field.value);
}

/* `fields` ends with one that has no name. */
static void send_reply(const struct pmi_client *client, const char *command,
                       const struct field fields[])
{
    struct evbuffer *body = must(evbuffer_new());
    evbuffer_add_printf(body, "cmd=%s-response;", command);
    add_field(body, (struct field){"thrid", env_get(&client->thread_ids, command)});
    for (; fields->name; fields++)
        add_field(body, *fields);
    int length = (int)evbuffer_get_length(body);
    char *message = xformat("%*d%.*s", LENGTH_DIGITS, length, length, buffer_bytes(body));
    pmi_send(client, message);
    free(message);
    evbuffer_free(body);
}

/* clang-format off */
#define REPLY(client, command, ...) send_reply(client, command, (struct field[]){__VA_ARGS__, {0}})
#define SUCCESS {"rc", "0"}
#define FAILURE(why) {"rc", "1"}, {"errmsg", why}
/* clang-format on */

static void reply_with_value(const struct pmi_client *client, const char *command,
                             const char *value)
{
    REPLY(client, command, SUCCESS, {"found", value ? "TRUE" : "FALSE"}, {"value", value});
}

static void on_fullinit(const struct pmi_request *request)
{
    const struct pmi_client *client = request->client;
    const struct layout *layout = client->pmi->config.layout;
    char rank[24], size[24], appnum[24];
    snprintf(rank, sizeof rank, "%d", pmi_rank(client));
    snprintf(size, sizeof size, "%zu", layout->size);
    snprintf(appnum, sizeof appnum, "%zu", pmi_appnum(client));
    /* What a parent has left for its children is in their own store. */
    const char *spawner = layout->world_info.world > 0 ? client->pmi->config.kvs_name : NULL;
    REPLY(client, "fullinit", SUCCESS, {"pmi-version", "2"}, {"pmi-subversion", "0"},
          {"rank", rank}, {"size", size}, {"appnum", appnum}, {"spawner-jobid", spawner});
}

static void on_job_getid(const struct pmi_request *request)
{
    REPLY(request->client, "job-getid", SUCCESS, {"jobid", request->client->pmi->config.kvs_name});
}

static void on_put(const struct pmi_request *request)
{
    if (pmi_put(request->client, pmi_field(request, "key"), pmi_field(request, "value")))
        REPLY(request->client, "kvs-put", SUCCESS);
}

/* The job's attributes are in the store too. */
static void on_get(const struct pmi_request *request)
{
    reply_with_value(request->client, pmi_field(request, "cmd"),
                     pmi_get(request->client, pmi_field(request, "key")));
}

static void on_fence(const struct pmi_request *request)
{
    pmi_enter_barrier(request->client, "");
}

static void leave_barrier(struct pmi_client *client, const char *group)
{
    (void)group;
    REPLY(client, "kvs-fence", SUCCESS);
}

static void on_put_attribute(const struct pmi_request *request)
{
    const struct pmi *pmi = request->client->pmi;
    const char *key = pmi_field(request, "key"), *value = pmi_field(request, "value");
    if (!pmi_put_attribute(request->client, key, value))
        return;
    REPLY(request->client, "info-putnodeattr", SUCCESS);
    for (size_t i = 0; i < pmi->config.nranks; i++) {
        struct pmi_client *waiter = &pmi->clients[i];
        if (!waiter->awaited_attribute || strcmp(waiter->awaited_attribute, key) != 0)
            continue;
        free(waiter->awaited_attribute);
        waiter->awaited_attribute = NULL;
        reply_with_value(waiter, "info-getnodeattr", value);
    }
}

static void on_get_attribute(const struct pmi_request *request)
{
    struct pmi_client *client = request->client;
    const char *key = pmi_field(request, "key"),
               *value = json_object_get_string(pin_get(client->pmi->attributes, key));
    if (value || strcasecmp(pmi_field(request, "wait"), "TRUE") != 0) {
        reply_with_value(client, "info-getnodeattr", value);
        return;
    }
    free(client->awaited_attribute);
    client->awaited_attribute = xstrdup(key);
}

static void on_name_request(const struct pmi_request *request)
{
    pmi_ask_about_name(request, "name");
}

static void on_spawn(const struct pmi_request *request)
{
    pmi_ask_to_spawn(request->client, "spawn",
                     pmi_spawn_from_fields(&request->fields, pmi_rank(request->client)));
}

/* MPICH reads a port from "port", and Slurm's library from "value". */
static void pass_answer(struct pmi_client *client, json_object *answer)
{
    const char *port = json_object_get_string(pin_get(answer, "value"));
    if (answer)
        REPLY(client, client->awaited, SUCCESS, {"found", port ? "TRUE" : NULL}, {"port", port},
              {"value", port}, {"jobid", json_object_get_string(pin_get(answer, "world"))});
    else
        REPLY(client, client->awaited, FAILURE("refused"));
}

static void on_connect(const struct pmi_request *request)
{
    REPLY(request->client, pmi_field(request, "cmd"), FAILURE("jobs share no store"));
}

static void on_finalize(const struct pmi_request *request)
{
    pmi_finalize(request->client);
    REPLY(request->client, "finalize", SUCCESS);
}

/* Slurm's library sends no code. */
static void on_abort(const struct pmi_request *request)
{
    const char *code = env_get(&request->fields, "exitcode") ?: "1";
    pmi_notify(request->client, MPI_EVENT_ABORTED, (int)strtol(code, NULL, 10), NULL);
}

static const struct pmi_command commands[] = {
    {"kvs-get", .handle = on_get},
    {"kvs-put", .handle = on_put},
    {"kvs-fence", .handle = on_fence},
    {"fullinit", .handle = on_fullinit},
    {"job-getid", .handle = on_job_getid},
    {"info-getjobattr", .handle = on_get},
    {"info-putnodeattr", .handle = on_put_attribute},
    {"info-getnodeattr", .handle = on_get_attribute},
    {"finalize", .handle = on_finalize},
    {"abort", .handle = on_abort},
    {"name-publish", .handle = on_name_request, .verb = "publish"},
    {"name-unpublish", .handle = on_name_request, .verb = "unpublish"},
    {"name-lookup", .handle = on_name_request, .verb = "lookup"},
    {"spawn", .handle = on_spawn},
    {"job-connect", .handle = on_connect},
    {"job-disconnect", .handle = on_connect},
    {0},
};

static struct strings split(char *text)
{
    struct strings fields = {0};
    while (*text) {
        char *field = text, *end = text;
        while (*text) {
            char byte = *text++;
            if (byte == ';' && *text != ';')
                break;
            text += byte == ';';
            *end++ = byte;
        }
        *end = '\0';
        strings_add(&fields, field);
    }
    return fields;
}

static void serve_message(struct pmi_client *client, char *text)
{
    struct pmi_request request = {.client = client, .fields = split(text)};
    request.command = pmi_find_command(&request, commands);
    const char *thread_id = env_get(&request.fields, "thrid");
    if (request.command && thread_id)
        env_set(&client->thread_ids, request.command->name, "%.*s", MAX_THREAD_ID, thread_id);
    if (request.command)
        request.command->handle(&request);
    strings_clear(&request.fields);
}

static int serve(struct pmi_client *client, struct evbuffer *input)
{
    char digits[LENGTH_DIGITS + 1] = "";
    if (evbuffer_copyout(input, digits, LENGTH_DIGITS) < LENGTH_DIGITS)
        return 0;
    if (strspn(digits, " 0123456789") < LENGTH_DIGITS) { /* the next program begins */
        strings_clear(&client->thread_ids);
        client->protocol = &pmi_v1;
        return 1;
    }
    size_t length = strtoul(digits, NULL, 10);
    if (length > PMI_MAX_REQUEST) {
        pmi_refuse_size(client, "a PMI request", PMI_MAX_REQUEST);
        return -1;
    }
    if (evbuffer_get_length(input) < LENGTH_DIGITS + length)
        return 0;
    char *text = xcalloc(length + 1, 1);
    evbuffer_drain(input, LENGTH_DIGITS);
    evbuffer_remove(input, text, length);
    serve_message(client, text);
    free(text);
    return 1;
}

const struct pmi_protocol pmi_v2 = {serve, leave_barrier, pass_answer};
