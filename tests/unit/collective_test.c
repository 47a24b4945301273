#include "launcher/head/collective.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { SHARE = 64 << 20 };

static void a_fence_of_more_than_512_mib_is_refused(void **state)
{
    (void)state;
    struct pin_error err;
    struct collectives all = {0};
    const struct world_trees world_trees = {&(struct tree *){NULL}, 1};
    const struct plan plan = {.nparts = 10};
    char *body = xcalloc(1, 1 + SHARE); /* the tag is empty */
    /* One that is over no longer counts. */
    struct frame frame = {FRAME_COLLECT, .arg = 1, .body = body, .length = 1 + 100};
    assert_int_equal(collectives_join(&all, &world_trees, &plan, &frame, &err), 0);
    assert_int_equal(all.ncompleted, 1);

    frame = (struct frame){FRAME_COLLECT, .arg = 10, .body = body, .length = 1 + SHARE};
    for (; frame.host < 8; frame.host++)
        assert_int_equal(collectives_join(&all, &world_trees, &plan, &frame, &err), 0);
    frame.length = 1 + 1;
    assert_int_equal(collectives_join(&all, &world_trees, &plan, &frame, &err), -1);
    assert_non_null(strstr(err.text, "more than 512 MiB"));
    collectives_clear(&all);
    free(body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_fence_of_more_than_512_mib_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
