/* The state machine that claims cores on several hosts, alone and in a simulated cluster. */

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "launcher/head/acquire_state.h"

enum { HOSTS = 4, JOBS = 6, START = 1000 };

/* A host has room for one job, and serves them in the order in which they asked. */
struct request {
    long ticket; /* 0 if there is none */
    uint32_t attempt;
    enum { TOLD_NOTHING, TOLD_TO_WAIT, TOLD_GRANTED } told;
};

struct simulated_job {
    struct acquire_state state;
    size_t hosts[HOSTS]; /* by position */
    struct request requests[HOSTS];
    uint32_t in_flight[HOSTS]; /* the attempt of a claim that has yet to reach the host, or 0 */
    int64_t end;               /* once it runs */
    bool is_done;
};

static void claim(void *context, size_t position, uint32_t attempt)
{
    struct simulated_job *job = context;
    job->in_flight[job->hosts[position]] = attempt;
}

static void release(void *context, size_t position)
{
    struct simulated_job *job = context;
    job->in_flight[job->hosts[position]] = 0;
    job->requests[job->hosts[position]] = (struct request){0};
}

static void submit(struct simulated_job *job, unsigned host_bits, int64_t wait_timeout,
                   int64_t share_after)
{
    *job = (struct simulated_job){.state = {0, PIN_WHEN_FULL_WAIT, wait_timeout, share_after, claim,
                                            release, .context = job}};
    for (size_t host = 0; host < HOSTS; host++) {
        if (host_bits >> host & 1)
            job->hosts[job->state.nhosts++] = host;
    }
    acquire_state_start(&job->state);
}

static void a_job_that_waits_holds_only_earlier_hosts_and_those_for_a_minute(void **unused)
{
    (void)unused;
    struct simulated_job job;
    struct acquire_state *state = &job.state;
    submit(&job, 07, NO_LIMIT, NO_LIMIT);
    assert_true(acquire_state_granted(state, 0, 1) && acquire_state_granted(state, 2, 1));
    assert_true(acquire_state_waiting(state, 1, 1, START));
    assert_true(state->claims[0].stage == CLAIM_GRANTED && state->claims[2].stage == CLAIM_NONE);
    assert_int_equal(acquire_state_deadline(state), START + ACQUIRE_HOLD_MS);
    acquire_state_tick(state, START + ACQUIRE_HOLD_MS);
    assert_int_equal(state->in_stage[CLAIM_GRANTED], 0);

    assert_true(acquire_state_granted(state, 1, 1));
    assert_false(acquire_state_granted(state, 2, 1)); /* that answer is out of date */
    assert_true(acquire_state_granted(state, 0, 2) && acquire_state_granted(state, 2, 2));
    assert_true(state->phase == ACQUIRE_GRANTED && acquire_state_deadline(state) == 0);
    free(state->claims);
}

static void sharing_and_the_time_limit_count_from_the_first_wait(void **unused)
{
    (void)unused;
    struct simulated_job job;
    struct acquire_state *state = &job.state;
    submit(&job, 01, 20000, 10000);
    assert_int_equal(acquire_state_deadline(state), 0);
    acquire_state_waiting(state, 0, 1, START);
    acquire_state_waiting(state, 0, 1, START + 5000);
    acquire_state_tick(state, START + 9999);
    assert_int_equal(state->when_full, PIN_WHEN_FULL_WAIT);
    acquire_state_tick(state, START + 10000);
    assert_true(state->when_full == PIN_WHEN_FULL_SHARE && job.in_flight[0] == 2);
    acquire_state_tick(state, START + 20000);
    assert_int_equal(state->phase, ACQUIRE_TIMED_OUT);
    assert_false(acquire_state_granted(state, 0, 2));
    free(state->claims);
}

static bool is_first_at(const struct simulated_job jobs[], size_t host, long ticket)
{
    for (size_t i = 0; i < JOBS; i++) {
        if (jobs[i].requests[host].ticket && jobs[i].requests[host].ticket < ticket)
            return false;
    }
    return true;
}

/* One message arrives: the job's claim at the host, or else the host's answer. */
static void deliver(struct simulated_job jobs[], struct simulated_job *job, size_t position,
                    int64_t now)
{
    static long tickets;
    size_t host = job->hosts[position];
    struct request *request = &job->requests[host];
    if (job->in_flight[host]) {
        *request =
            (struct request){request->ticket ?: ++tickets, job->in_flight[host], TOLD_NOTHING};
        job->in_flight[host] = 0;
    } else if (!request->ticket || request->told == TOLD_GRANTED) {
        return;
    } else if (is_first_at(jobs, host, request->ticket)) {
        request->told = TOLD_GRANTED;
        assert_true(acquire_state_granted(&job->state, position, request->attempt));
    } else { /* a waiter hears that again and again */
        request->told = TOLD_TO_WAIT;
        assert_true(acquire_state_waiting(&job->state, position, request->attempt, now));
        for (size_t later = position + 1; later < job->state.nhosts; later++)
            assert_int_equal(job->requests[job->hosts[later]].ticket, 0);
    }
}

/* Returns whether the job has just ended. */
static bool advance(struct simulated_job jobs[], struct simulated_job *job, int64_t now,
                    unsigned *seed)
{
    if (job->is_done)
        return false;
    if (job->state.phase != ACQUIRE_GRANTED) {
        deliver(jobs, job, (size_t)rand_r(seed) % job->state.nhosts, now);
        acquire_state_tick(&job->state, now);
        return false;
    }
    for (size_t position = 0; position < job->state.nhosts; position++)
        assert_int_equal(job->requests[job->hosts[position]].told, TOLD_GRANTED);
    job->end = job->end ?: now + rand_r(seed) % (3 * ACQUIRE_HOLD_MS);
    if (now < job->end)
        return false;
    memset(job->requests, 0, sizeof job->requests);
    free(job->state.claims);
    return job->is_done = true;
}

static void jobs_on_any_hosts_all_run_with_all_their_hosts_in_any_order_of_messages(void **unused)
{
    (void)unused;
    enum { STEP_MS = 200, MOST_MS = 2 * JOBS * 3 * ACQUIRE_HOLD_MS };
    for (unsigned round = 0; round < 500; round++) {
        unsigned seed = round;
        struct simulated_job jobs[JOBS];
        for (size_t i = 0; i < JOBS; i++)
            submit(&jobs[i], 1 + (unsigned)rand_r(&seed) % ((1U << HOSTS) - 1), NO_LIMIT, NO_LIMIT);
        size_t ndone = 0;
        for (int64_t now = START; ndone < JOBS && now < MOST_MS; now += STEP_MS)
            ndone += advance(jobs, &jobs[rand_r(&seed) % JOBS], now, &seed);
        assert_int_equal(ndone, JOBS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_waits_holds_only_earlier_hosts_and_those_for_a_minute),
        cmocka_unit_test(sharing_and_the_time_limit_count_from_the_first_wait),
        cmocka_unit_test(jobs_on_any_hosts_all_run_with_all_their_hosts_in_any_order_of_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
