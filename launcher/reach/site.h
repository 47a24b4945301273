/* What surrounds a launch: where the batch system is installed, and how it names hosts. */
#ifndef PINRUN_SITE_H
#define PINRUN_SITE_H

#include "launcher/util/alloc.h"

/* A copy of this process's environment. */
struct strings site_environment(void);

/* The path of one of its commands, for the caller to free, or NULL. A job's PATH is often bare, so
 * this also looks where the submitter's did, and where OpenPBS says that it is. */
char *site_command(const struct strings *env, const char *name);

/* Whether these name one host: they are equal, or one is the other with a domain. */
bool site_same_host(const char *one, const char *other);

#endif
