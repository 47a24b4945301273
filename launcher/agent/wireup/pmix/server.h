/* What the server's files have in common. The library calls them on a thread of its own, which only
 * reads this, and posts an upcall to have the rest done on the loop's thread. */
#pragma once

#include <sys/queue.h>

#include "launcher/agent/wireup/pmix/library.h"
#include "launcher/agent/wireup/pmix/pmix.h"

/* The library dictates its callbacks' parameters, and they carry no context. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
extern struct server {
    struct pmix_config config;
    struct library library;
    /* By local rank, for the loop's thread. A script's programs may overlap, so these count. */
    struct client {
        size_t connections;
        size_t joined; /* and not yet finalized */
    } * clients;
} server;

struct upcall {
    void (*handle)(struct upcall *); /* takes it over */
    /* Likewise, after upcall_await(). The frame's body is what followed the tag. */
    void (*finish)(struct upcall *, const struct frame *);
    char *tag; /* by which its answer will be known */
    struct mpi_event event;
    json_object *request;
    pmix_proc_t *procs;
    size_t nprocs;
    char *bytes;
    size_t length;
    union {
        pmix_op_cbfunc_t op;
        pmix_modex_cbfunc_t modex;
        pmix_info_cbfunc_t info;
        pmix_lookup_cbfunc_t lookup;
        pmix_spawn_cbfunc_t spawn;
    } done;
    void *done_data;
    TAILQ_ENTRY(upcall) link;
};

int upcalls_open(struct pin_error *err);

/* From the library's thread. Takes over what the fields point to, and copies the bytes. */
void upcall_post(struct upcall fields, const char *bytes, size_t length);
void upcall_post_event(const pmix_proc_t *proc, enum mpi_event_kind kind, int code,
                       const char *text);

void upcall_set_bytes(struct upcall *call, const char *bytes, size_t length);
void upcall_await(struct upcall *call);
void upcall_answer(const char *tag, const struct frame *frame); /* the oldest that awaits it */
void upcall_free(void *context); /* an upcall, in the form that the library can call */

pmix_proc_t server_proc(size_t world, pmix_rank_t rank);
pmix_proc_t server_own_proc(pmix_rank_t rank);   /* of this world */
size_t server_world_of(const pmix_proc_t *proc); /* MAX_WORLDS if it is not of this job */
int server_local_rank(pmix_rank_t rank);         /* -1 if it is on another host */

/* Tells the library of another world, whose data it may then ask for. On the loop's thread. */
void server_register_other_world(size_t world);

pmix_status_t world_register(void);

void clients_on_event(const struct mpi_event *event); /* on its way to the listener */

/* Each adds its callbacks. */
void exchange_add_callbacks(pmix_server_module_t *module);
void requests_add_callbacks(pmix_server_module_t *module);

/* Answers the fetches that came before the library was started. */
void exchange_begin(void);
