/* What both versions of the protocol share: the key-value store, barriers and a rank's state. */
#pragma once

#include "launcher/agent/wireup/pmi/pmi.h"

/* A reply has to fit into the socket's buffer. */
enum { PMI_MAX_REQUEST = 64 << 10 };

/* One rank's PMI-1 request to spawn, so far. Starts zeroed. */
struct pmi_spawn {
    json_object *fields; /* of the program under way; NULL between programs */
    json_object *programs, *notes;
};

struct pmi_client {
    struct pmi *pmi;
    size_t local_rank;
    const struct pmi_protocol *protocol;
    bool joined;
    struct strings barriers; /* the groups in which it, or one of its threads, waits */
    const char *awaited;     /* the name of the reply that it waits for from the head */

    struct pmi_spawn spawn; /* PMI-1 */
    ptrdiff_t spawn_bytes;

    struct strings thread_ids; /* PMI-2: COMMAND=ID, for the latest request of each kind */
    char *awaited_attribute;   /* or NULL */
};

struct pmi {
    struct pmi_config config;
    json_object *kvs;        /* as a hash table */
    json_object *new_keys;   /* what was put since the last barrier of the whole world */
    json_object *attributes; /* of this host, which only PMI-2 has */
    bool has_tried_mapping;
    struct pmi_client *clients;
    ptrdiff_t stored_bytes; /* bytes of keys, and of barriers and spawns that are under way */
};

struct pmi_protocol {
    /* Serves the first request in `input`. Returns 1, or 0 if it is not all there, or -1 after
     * refusing malformed input. */
    int (*serve)(struct pmi_client *, struct evbuffer *input);
    void (*leave_barrier)(struct pmi_client *, const char *group);
    void (*answer)(struct pmi_client *, json_object *answer);
};
extern const struct pmi_protocol pmi_v1, pmi_v2;

struct pmi_request {
    struct pmi_client *client;
    struct strings fields; /* NAME=VALUE */
    const struct pmi_command *command;
};

struct pmi_command {
    const char *name; /* NULL ends a table */
    void (*handle)(const struct pmi_request *);
    const char *verb, *reply; /* for the name service: the head's verb, and PMI-1's reply */
};

/* "" if there is none. */
const char *pmi_field(const struct pmi_request *request, const char *name);

/* NULL after telling the listener that the request is not supported. */
const struct pmi_command *pmi_find_command(const struct pmi_request *request,
                                           const struct pmi_command table[]);

void pmi_send(const struct pmi_client *client, const char *reply);
void pmi_notify(const struct pmi_client *client, enum mpi_event_kind kind, int code,
                const char *text);
void pmi_refuse_size(const struct pmi_client *client, const char *what, int most);

/* What storing a text costs, and reserving that. Past the limit, the request is refused. */
ptrdiff_t pmi_cost(const char *text);
bool pmi_reserve(const struct pmi_client *client, ptrdiff_t bytes);

int pmi_rank(const struct pmi_client *client);
size_t pmi_appnum(const struct pmi_client *client);

void pmi_join(struct pmi_client *client);
void pmi_finalize(struct pmi_client *client);

/* These return false if there was no room, and then need no reply. */
bool pmi_put(const struct pmi_client *client, const char *key, const char *value);
bool pmi_put_attribute(const struct pmi_client *client, const char *key, const char *value);

/* NULL if nobody has put it. */
const char *pmi_get(const struct pmi_client *client, const char *key);

/* A group is "WORLD:TAG", "NODE:TAG" or "0,2,4:TAG"; plain barriers have the empty one. */
void pmi_enter_barrier(struct pmi_client *client, const char *group);

/* The protocol's answer() is called when the head has replied. */
void pmi_ask_about_name(const struct pmi_request *request, const char *name_field);
void pmi_ask_to_spawn(struct pmi_client *client, const char *reply_name, json_object *request);

/* Whether the line belongs to a request to spawn. */
bool pmi_spawn_wants(const struct pmi_spawn *spawn, const char *line);

/* After the last line, returns the body of a FRAME_REQUEST, which the caller frees. Else NULL. */
json_object *pmi_spawn_take(struct pmi_spawn *spawn, int rank, char *line);

void pmi_spawn_clear(struct pmi_spawn *spawn);

/* The same body, from the NAME=VALUE fields of a PMI-2 request. */
json_object *pmi_spawn_from_fields(const struct strings *fields, int rank);
