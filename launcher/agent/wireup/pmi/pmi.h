/* The server's side of the PMI-1 and PMI-2 wire protocols, which MPICH and its relatives speak. It
 * takes bytes and acts through callbacks. */
#pragma once

#include "launcher/job/layout.h"
#include "launcher/mpi/events.h"
#include "launcher/util/loop.h"

struct pmi_config {
    const char *kvs_name;
    const struct layout *layout;
    const int *ranks; /* the job's number for each local rank */
    size_t nranks;
    struct mpi_listener listener;
    void (*reply)(void *context, size_t local_rank, const char *bytes);
    /* All of a group's local ranks are in its barrier. The `new_keys` of the group's `nhosts` hosts
     * must reach pmi_leave_barrier(). */
    void (*barrier)(void *context, const char *group, size_t nhosts, const char *new_keys,
                    size_t length);
    /* Takes over the body of a FRAME_REQUEST, whose answer must reach pmi_answer(). */
    void (*ask)(void *context, size_t local_rank, json_object *request);
    /* The path of this host's topology, or NULL. Not every rank asks, and it takes time to make. */
    const char *(*topology_file)(void *context);
    /* Whether the sender of the rank's present request refuses version 1.2. Optional. */
    bool (*needs_version_1_1)(void *context, size_t local_rank);
    void *context;
    bool (*is_intel_mpi)(void); /* of the running ranks; NULL if that cannot be known */
    const char *memory_kinds;   /* that the user has asked MPI to support, or NULL */
};

struct pmi;

/* Borrows what the configuration points to. */
struct pmi *pmi_create(const struct pmi_config *config);
void pmi_destroy(struct pmi *pmi);

/* Serves and removes the whole requests in a rank's input. Returns -1 if the rest is
 * malformed, which the listener has then been told. */
int pmi_receive(struct pmi *pmi, size_t local_rank, struct evbuffer *input);

/* Whether it has sent init, and no finalize since. */
bool pmi_has_joined(const struct pmi *pmi, size_t local_rank);

/* The process that joined is gone, and all that it sent has been received. */
void pmi_disconnect(struct pmi *pmi, size_t local_rank);

/* `new_keys` are those of all hosts, concatenated. */
void pmi_leave_barrier(struct pmi *pmi, const char *group, const char *new_keys, size_t length);

/* `answer` is NULL for no. */
void pmi_answer(struct pmi *pmi, size_t local_rank, json_object *answer);
