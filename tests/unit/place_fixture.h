/* What the tests of placement share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "libpin/place/place.h"

/* A synthetic machine, or a recorded one from PIN_TEST_SHARED, without which the test is skipped.
 * Like the programs, the tests do without hwloc's plugins. */
static inline struct pin_topo *load_machine(const char *name)
{
    char path[4096];
    if (strstr(name, ".xml") && *name != '/') {
        const char *shared = getenv("PIN_TEST_SHARED");
        if (!shared) {
            print_message("PIN_TEST_SHARED is not set, so there are no recorded machines\n");
            skip();
        }
        snprintf(path, sizeof path, "%s/topologies/%s", shared, name);
        name = path;
    }
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    struct pin_error err;
    struct pin_topo *topo = pin_topo_load(name, &err);
    if (!topo) {
        fail_msg("%s", err.text);
        abort();
    }
    return topo;
}

static inline hwloc_bitmap_t set_from(const char *list)
{
    return pin_set_parse(list ? list : "", NULL);
}

/* json-c also reads single quotes, which spares the tests their backslashes. */
static inline int read_request(struct pin_request *request, const char *text, struct pin_error *err)
{
    json_object *json = pin_json_parse(text, strlen(text), err);
    assert_non_null(json);
    int result = pin_request_from_json(request, json, err);
    json_object_put(json);
    return result;
}

static inline struct pin_request request_from(const char *text)
{
    struct pin_request request;
    struct pin_error err;
    if (read_request(&request, text, &err) < 0)
        fail_msg("%s: %s", text, err.text);
    return request;
}

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_set(set, list) assert_string_equal(pin_set_text(set).text, list)

static inline void assert_says(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}
