/* Reads host lists, with their ranges and counts, and host files. */
#pragma once

#include "launcher/job/job.h"

/* Every host that has been mentioned, once whatever its letter case. Starts zeroed. */
struct host_names {
    struct strings names;
    json_object *numbers;
    size_t nranged; /* names that ranges have stood for, with repeats */
};
void host_names_clear(struct host_names *known);

/* Sets *host to the name's index in known->names. Refuses what cannot be a host's name. */
int host_names_add(struct host_names *known, const char *name, size_t *host, struct pin_error *err);

/* Whether the name is plainly this host's, without asking a name server. */
bool host_is_here(const char *name);
bool host_name_is_valid(const char *name);

void host_list_append(struct host_list *list, struct host_entry entry);
void host_list_clear(struct host_list *list);

/* For too many hosts, or entries. Returns -1. */
int host_list_refuse_size(struct pin_error *err);

/* These add to the list. Their entries' hosts are indexes in known->names. */

/* One name, or one with ranges such as "n[01-04,07]", with the counts of `counts`. */
int host_list_add(struct host_list *list, struct host_names *known, const char *pattern,
                  struct host_entry counts, struct pin_error *err);

/* "a,b:4,n[01-04]" */
int host_list_read(struct host_list *list, struct host_names *known, const char *text,
                   struct pin_error *err);

int host_list_read_any(struct host_list *list, struct host_names *known, const char *path,
                       struct pin_error *err);

/* The same, but it refuses a file without a host. */
int host_list_read_file(struct host_list *list, struct host_names *known, const char *path,
                        struct pin_error *err);
