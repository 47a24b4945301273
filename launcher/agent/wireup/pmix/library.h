/* The PMIx library, which is loaded only when a rank calls. */
#pragma once

#include <pmix_server.h>

#include "libpin/sys/base.h"

/* clang-format off */
#define LIBRARY_FUNCTIONS(F)        \
    F(PMIx_server_init)             \
    F(PMIx_server_register_nspace)  \
    F(PMIx_server_register_client)  \
    F(PMIx_server_setup_fork)       \
    F(PMIx_server_dmodex_request)   \
    F(PMIx_server_generate_locality_string)
/* clang-format on */

struct library {
#define DECLARE(name) __typeof__(name) *(name);
    LIBRARY_FUNCTIONS(DECLARE)
#undef DECLARE
    bool serves_groups; /* false if the ranks would misread its answers about them */
};

int library_load(struct library *library, struct pin_error *err);

/* The library's own macros for filling these would need it at link time. */
/* NOLINTBEGIN(bugprone-macro-parentheses): an array is filled from a bare string */
#define INFO(name, kind, member, content)                                 \
    {                                                                     \
        .key = name, .value = {.type = (kind), .data.member = (content) } \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define INFO_TEXT(name, text) INFO(name, PMIX_STRING, string, (char *)(text))
#define INFO_NUMBER(name, number) INFO(name, PMIX_UINT32, uint32, (uint32_t)(number))
#define INFO_TRUE(name) INFO(name, PMIX_BOOL, flag, true)

/* NULL if there is none with that key. */
const pmix_value_t *info_find(const pmix_info_t info[], size_t count, const char *key);
