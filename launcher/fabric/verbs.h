/* libibverbs, loaded at run time so that Pin starts without it. Posting and polling are inline
 * functions of its header, and need no entry here. */
#pragma once

#include <infiniband/verbs.h>

#include "libpin/sys/base.h"

/* clang-format off */
#define VERBS_FUNCTIONS(X) \
    X(get_device_list) X(free_device_list) X(open_device) X(close_device) X(query_port) \
    X(query_gid) X(alloc_pd) X(dealloc_pd) X(reg_mr) X(dereg_mr) \
    X(create_cq) X(destroy_cq) X(create_qp) X(modify_qp) X(destroy_qp)
/* clang-format on */

struct verbs {
#define MEMBER(name) __typeof__(ibv_##name) *(name);
    VERBS_FUNCTIONS(MEMBER)
#undef MEMBER
};

/* The library stays loaded: its providers cannot be unloaded. */
int verbs_load(struct verbs *verbs, struct pin_error *err);
