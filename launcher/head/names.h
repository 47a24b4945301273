/* MPI's name service, for all the worlds of a job. Open MPI also connects through it. */
#pragma once

#include "launcher/head/requester.h"

/* Starts zeroed. */
struct names {
    json_object *published;         /* the requests that did it, by name */
    size_t bytes;                   /* that those take */
    struct pending_lookup *pending; /* oldest first */
};

/* Each takes the request of that verb, as launcher/wire/frame.h has it. Publishing fails, with no
 * answer, if that would be too much to keep. */
int names_publish(struct names *names, const struct requester *requester, json_object *request,
                  struct pin_error *err);
void names_lookup(struct names *names, const struct requester *requester, json_object *request);
void names_unpublish(struct names *names, const struct requester *requester, json_object *request);

void names_clear(struct names *names);
