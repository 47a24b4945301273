/* What counts as held, and as kept, when the queue looks ahead for a waiter. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "daemon/ledger/kept.h"
#include "daemon/ledger/queue.h"
#include "daemon/ledger/room.h"
#include "daemon/ledger/width.h"

static struct pin_topo *topo;
static struct ledger ledger;

static struct claim *admit(uid_t uid, size_t nranks)
{
    struct claim *claim = claim_new(NULL);
    struct pin_group *group = calloc(1, sizeof *group);
    *group = (struct pin_group){.nranks = nranks, .width_is_guess = true};
    claim->uid = uid;
    claim->nranks = nranks;
    claim->ranks = calloc(nranks, sizeof *claim->ranks);
    claim->request = (struct pin_request){.groups = group, .ngroups = 1, .movable = true};
    assert_int_equal(pin_demand(topo, &claim->request, &claim->demand, NULL), 0);
    ledger_admit(&ledger, claim, 0);
    return claim;
}

static bool runs(struct claim *claim)
{
    struct pin_error err;
    if (queue_place(&ledger, claim, &(struct load){0}, 0, &err) < 0)
        return false;
    assert_int_equal(width_start(claim, NULL), 0);
    ledger_grant(&ledger, claim);
    return true;
}

static void a_short_job_does_not_backfill_behind_cores_that_a_rank_has_only_grown_into(void **state)
{
    (void)state;
    struct claim *grower = admit(1, 1);
    grower->turn.timeout = 3600000;
    assert_true(runs(grower));
    hwloc_bitmap_set_range(grower->placement.cpus, 0, 1);
    hwloc_bitmap_set_range(grower->placement.domains->cpus, 0, 1);
    grower->ranks->use = grower->placement.domains->width = 2;
    struct claim *narrow = admit(2, 3), *wide = admit(3, 4), *brief = admit(4, 1);
    brief->turn.timeout = 1000;
    assert_false(kept_can_backfill(&ledger, brief, narrow, 0));
    assert_true(kept_can_backfill(&ledger, brief, wide, 0));
}

static void a_users_waiters_keep_no_more_cores_than_the_user_may_hold(void **state)
{
    (void)state;
    ledger.max_user_cores = 2;
    for (int64_t since = 1; since <= 2; since++) {
        struct claim *waiter = admit(1, 2);
        waiter->turn.standby = waiter->turn.paused = true;
        waiter->turn.advice.overdue = since;
        ledger_reorder(&ledger, waiter);
    }
    assert_true(runs(admit(2, 2)));
    assert_false(runs(admit(3, 1)));
}

static int set_up(void **state)
{
    (void)state;
    topo = pin_topo_load("core:4 pu:1", NULL);
    return ledger_init(&ledger, topo, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    ledger_clear(&ledger);
    pin_topo_free(topo);
    return 0;
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_short_job_does_not_backfill_behind_cores_that_a_rank_has_only_grown_into),
        TEST(a_users_waiters_keep_no_more_cores_than_the_user_may_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
