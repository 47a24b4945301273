/* The real queue of each host and the real head of each job, with made-up jobs and a made-up clock.
 *
 * Each mix has 20,000 jobs, which makes 100,000 on one host and as many on several.
 * SIMULATION_JOBS and SIMULATION_SEED in the environment give a longer run, or another. */
#include "daemon/ledger/overdue.h"
#include "daemon/ledger/queue.h"
#include "launcher/head/acquire_state.h"
#include "tests/unit/place_fixture.h"

enum { MOST_HOSTS = 4, MOST_PRESENT = 256, TICK_MS = 5000 };

struct mix {
    const char *name;
    size_t nhosts, ncores, nusers;
    enum { ANY_WIDTH, POWERS_OF_TWO, MOSTLY_NARROW } widths;
    enum { SECONDS, MINUTES, SECONDS_TO_HOURS } lengths;
    unsigned percent_spanning, percent_with_timeout;
    size_t npresent;       /* jobs that run or wait */
    unsigned percent_load; /* if set, jobs arrive at random at this rate, up to `npresent` */
};

struct part {
    struct host *host;
    struct claim *claim;
    struct host_claim sent; /* by the head */
    int64_t overdue;
    bool is_unsent, is_unanswered;
    uint32_t attempt; /* that the host has */
    size_t passes;
};

struct simulated_job {
    struct acquire_state state;
    struct part parts[MOST_HOSTS];
    size_t number, width;
    uid_t uid;
    int64_t length, timeout;
    int64_t end; /* once it runs */
};

struct host {
    struct ledger ledger;
    size_t nbusy;
    bool has_changed;
};

static struct {
    const struct mix *mix;
    unsigned seed;
    struct pin_topo *topo;
    struct host hosts[MOST_HOSTS];
    struct simulated_job *jobs[MOST_PRESENT];
    size_t npresent, narrived;
    int64_t now, next_arrival;

    /* In milliseconds of one core, while any job waits. */
    double offered, busy, wasted;
    size_t most_passes;
} sim;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&sim.seed) % limit;
}

static size_t draw_width(void)
{
    size_t ncores = sim.mix->ncores, width = (size_t)1 << below(6);
    if (sim.mix->widths == ANY_WIDTH)
        return 1 + below(ncores);
    if (sim.mix->widths == POWERS_OF_TWO)
        return MIN(width, ncores);
    return below(20) == 0 ? ncores : 1 + below(4);
}

static int64_t draw_length(void)
{
    size_t least = sim.mix->lengths == SECONDS_TO_HOURS ? (size_t)2000 << below(11) : 0;
    if (least)
        return (int64_t)(least + below(least));
    return (int64_t)(sim.mix->lengths == SECONDS ? 1000 + below(30000) : 30000 + below(570000));
}

static void send_claim(void *context, size_t position)
{
    struct simulated_job *job = context;
    struct part *part = &job->parts[position];
    part->sent = job->state.claims[position];
    part->overdue = job->state.overdue;
    part->is_unsent = true;
}

static void arrive(void)
{
    const struct mix *mix = sim.mix;
    struct simulated_job *job = sim.jobs[sim.npresent++] = calloc(1, sizeof *job);
    size_t nhosts = below(100) < mix->percent_spanning ? 2 + below(mix->nhosts - 1) : 1;
    job->state = (struct acquire_state){nhosts,     PIN_WHEN_FULL_DEFAULT, NO_LIMIT, NO_LIMIT,
                                        send_claim, .context = job};
    job->number = sim.narrived++;
    job->uid = (uid_t)below(mix->nusers);
    job->width = draw_width();
    job->length = draw_length();
    if (below(100) < mix->percent_with_timeout)
        job->timeout = job->length + (int64_t)below((size_t)(2 * job->length));
    for (size_t host = 0, chosen = 0; host < mix->nhosts && chosen < nhosts; host++) {
        if (below(mix->nhosts - host) < nhosts - chosen)
            job->parts[chosen++].host = &sim.hosts[host];
    }
    acquire_state_start(&job->state);
}

static struct claim *make_claim(const struct simulated_job *job)
{
    struct claim *claim = claim_new(NULL);
    struct pin_group *group = calloc(1, sizeof *group);
    *group = (struct pin_group){.nranks = 1, .width = job->width};
    claim->request = (struct pin_request){.groups = group, .ngroups = 1};
    claim->nranks = 1;
    claim->uid = job->uid;
    claim->turn = (struct turn){.timeout = job->timeout, .spans_hosts = job->state.nhosts > 1};
    claim->demand = (struct pin_demand){hwloc_bitmap_dup(sim.topo->cpus), job->width};
    snprintf(claim->job, sizeof claim->job, "%zu", job->number);
    return claim;
}

/* A claim reaches its host. */
static void receive(const struct simulated_job *job, struct part *part)
{
    struct ledger *ledger = &part->host->ledger;
    if (!part->claim)
        ledger_admit(ledger, part->claim = make_claim(job), sim.now);
    struct claim *claim = part->claim;
    claim->turn.paused = claim->turn.standby = part->sent.stage == CLAIM_STANDBY;
    claim->turn.overdue_elsewhere = part->overdue;
    if (claim->granted && claim->turn.paused)
        ledger_take_back(ledger, claim, sim.now);
    part->attempt = part->sent.attempt;
    part->is_unsent = false;
    part->is_unanswered = part->host->has_changed = true;
}

static size_t count_free_cores(const struct ledger *ledger)
{
    size_t nfree = sim.mix->ncores;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link)
        nfree -= holder->demand.ncores;
    return nfree;
}

/* As waiters_serve(). To save time, it does not try a job that is wider than the free cores. */
static void serve(struct host *host)
{
    static int64_t time_of_day = 1;
    struct ledger *ledger = &host->ledger;
    struct pin_error err;
    overdue_mark(ledger, time_of_day += MOST_PRESENT);
    size_t widest = count_free_cores(ledger);
    for (struct claim *claim = TAILQ_FIRST(&ledger->waiting); claim;) {
        if (claim->demand.ncores > widest || claim->turn.paused ||
            queue_place(ledger, claim, &(struct load){0}, sim.now, &err) < 0) {
            claim = TAILQ_NEXT(claim, link);
            continue;
        }
        claim->since = sim.now;
        ledger_grant(ledger, claim);
        overdue_count_pass(ledger, claim, sim.now);
        overdue_mark(ledger, time_of_day += MOST_PRESENT);
        widest = count_free_cores(ledger);
        claim = TAILQ_FIRST(&ledger->waiting);
    }
    overdue_account(ledger, sim.now);
    host->has_changed = false;
}

/* Counted here, and not taken from the queue: those of the same user, which had no time limit. */
static void count_passes(const struct simulated_job *started, const struct host *host)
{
    for (size_t i = 0; i < sim.npresent && !started->timeout; i++) {
        struct simulated_job *job = sim.jobs[i];
        if (job->end || job->number > started->number || job->uid != started->uid)
            continue;
        for (struct part *part = job->parts; part < job->parts + job->state.nhosts; part++) {
            part->passes += part->host == host;
            sim.most_passes = MAX(sim.most_passes, part->passes);
        }
    }
}

static void start(struct simulated_job *job)
{
    job->end = sim.now + job->length;
    for (struct part *part = job->parts; part < job->parts + job->state.nhosts; part++) {
        assert_true(part->claim->granted && !part->is_unsent);
        part->host->nbusy += job->width;
        assert_true(part->host->nbusy <= sim.mix->ncores);
        count_passes(job, part->host);
    }
}

/* Passes the messages between a head and one of its hosts. Returns whether there were any. */
static bool exchange(struct simulated_job *job, size_t position)
{
    struct part *part = &job->parts[position];
    if (part->is_unsent) {
        receive(job, part);
        return true;
    }
    struct turn *turn = &part->claim->turn;
    enum claim_stage stage = job->state.claims[position].stage;
    bool has_news = part->claim->granted ? stage != CLAIM_GRANTED : turn_has_new_advice(turn);
    if (part->host->has_changed || !(has_news || part->is_unanswered))
        return false;
    struct advice advice = turn->published = turn->advice;
    part->is_unanswered = false;
    if (part->claim->granted)
        acquire_state_granted(&job->state, position, part->attempt, sim.now);
    else
        acquire_state_waiting(&job->state, position, part->attempt,
                              (struct queue_advice){advice.overdue, advice.obstructed,
                                                    advice.passed, advice.ready, true},
                              sim.now);
    if (job->state.phase == ACQUIRE_GRANTED)
        start(job);
    return true;
}

/* Until nothing more happens at this moment. Jobs that arrive together reach hosts in any order. */
static void settle(void)
{
    for (bool is_busy = true; is_busy;) {
        is_busy = false;
        for (struct host *host = sim.hosts; host < sim.hosts + sim.mix->nhosts; host++) {
            if (host->has_changed)
                serve(host);
        }
        for (size_t i = 0; i < sim.npresent; i++) {
            struct simulated_job *job = sim.jobs[i];
            for (size_t position = 0; position < job->state.nhosts && !job->end; position++) {
                bool is_late = job->state.nhosts > 1 && job->parts[position].is_unsent && below(2);
                is_busy |= is_late || exchange(job, position);
            }
        }
    }
}

static void finish(size_t index)
{
    struct simulated_job *job = sim.jobs[index];
    for (struct part *part = job->parts; part < job->parts + job->state.nhosts; part++) {
        ledger_remove(&part->host->ledger, part->claim, sim.now);
        part->host->nbusy -= job->width;
        part->host->has_changed = true;
    }
    free(job->state.claims);
    free(job);
    memmove(&sim.jobs[index], &sim.jobs[index + 1], (--sim.npresent - index) * sizeof(void *));
}

static bool would_fit(const struct simulated_job *job)
{
    for (const struct part *part = job->parts; part < job->parts + job->state.nhosts; part++) {
        if (part->host->nbusy + job->width > sim.mix->ncores)
            return false;
    }
    return true;
}

/* All the idle cores of a host are wasted while any waiter would fit there, and on its other hosts.
 */
static void measure(int64_t elapsed)
{
    bool is_awaited[MOST_HOSTS] = {0}, is_wasteful[MOST_HOSTS] = {0};
    for (size_t i = 0; i < sim.npresent; i++) {
        const struct simulated_job *job = sim.jobs[i];
        for (size_t position = 0; position < job->state.nhosts && !job->end; position++) {
            is_awaited[job->parts[position].host - sim.hosts] = true;
            is_wasteful[job->parts[position].host - sim.hosts] |= would_fit(job);
        }
    }
    for (size_t host = 0; host < sim.mix->nhosts; host++) {
        double all = (double)elapsed * (double)sim.mix->ncores;
        double busy = (double)elapsed * (double)sim.hosts[host].nbusy;
        sim.offered += is_awaited[host] ? all : 0;
        sim.busy += is_awaited[host] ? busy : 0;
        sim.wasted += is_wasteful[host] ? all - busy : 0;
    }
}

/* The daemons look at their queues now and then, as what is kept expires without an event. */
static int64_t next_event(bool may_arrive)
{
    int64_t next = may_arrive ? MAX(sim.next_arrival, sim.now) : INT64_MAX;
    for (size_t i = 0; i < sim.npresent; i++)
        next = MIN(next, sim.jobs[i]->end ?: acquire_state_deadline(&sim.jobs[i]->state) ?: next);
    for (size_t host = 0; host < sim.mix->nhosts; host++) {
        const struct ledger *ledger = &sim.hosts[host].ledger;
        const struct claim *first = TAILQ_FIRST(&ledger->waiting);
        if (ledger->idle.ncores > 0 && first && !first->turn.advice.overdue)
            next = MIN(next, sim.now + TICK_MS);
    }
    return next;
}

static void advance_to(int64_t time)
{
    measure(time - sim.now);
    sim.now = time;
    for (size_t host = 0; host < sim.mix->nhosts; host++) {
        struct ledger *ledger = &sim.hosts[host].ledger;
        const struct claim *first = TAILQ_FIRST(&ledger->waiting);
        overdue_account(ledger, sim.now);
        sim.hosts[host].has_changed |=
            ledger->idle.ncores > 0 && first && !first->turn.advice.overdue;
    }
    for (size_t i = sim.npresent; i-- > 0;) {
        if (sim.jobs[i]->end == sim.now)
            finish(i);
        else
            acquire_state_tick(&sim.jobs[i]->state, sim.now);
    }
}

/* The mean time between arrivals that gives the mix its load. */
static size_t mean_gap(void)
{
    enum { SAMPLES = 10000 };
    const struct mix *mix = sim.mix;
    size_t work = 0, hosts = 100 + mix->percent_spanning * mix->nhosts / 2; /* per 100 jobs */
    for (size_t i = 0; i < SAMPLES; i++)
        work += draw_width() * (size_t)draw_length();
    return mix->percent_load
               ? work / SAMPLES * hosts / mix->percent_load / mix->nhosts / mix->ncores
               : 0;
}

static void run(size_t njobs)
{
    size_t gap = mean_gap();
    while (sim.narrived < njobs || sim.npresent > 0) {
        int64_t next = next_event(sim.narrived < njobs && sim.npresent < sim.mix->npresent);
        if (next == INT64_MAX)
            fail_msg("%s: %zu jobs wait for ever", sim.mix->name, sim.npresent);
        advance_to(next);
        while (sim.narrived < njobs && sim.npresent < sim.mix->npresent &&
               sim.next_arrival <= sim.now) {
            arrive();
            sim.next_arrival = sim.now + (int64_t)below(2 * gap + 1);
        }
        settle();
    }
}

static void simulate(void **state)
{
    const struct mix *mix = *state;
    char machine[32];
    snprintf(machine, sizeof machine, "core:%zu pu:1", mix->ncores);
    memset(&sim, 0, sizeof sim);
    sim.mix = mix;
    sim.seed = (unsigned)strtoul(pin_getenv("SIMULATION_SEED", "1"), NULL, 10);
    sim.topo = load_machine(machine);
    sim.now = 1;
    for (size_t host = 0; host < mix->nhosts; host++)
        assert_int_equal(ledger_init(&sim.hosts[host].ledger, sim.topo, NULL), 0);
    run(strtoul(pin_getenv("SIMULATION_JOBS", "20000"), NULL, 10));
    for (size_t host = 0; host < mix->nhosts; host++)
        ledger_clear(&sim.hosts[host].ledger);
    pin_topo_free(sim.topo);

    double in_use = 100 * sim.busy / (sim.busy + sim.wasted);
    print_message(
        "%s: %.1f %% of the usable cores in use, %.1f %% of all; passed %zu times at most\n",
        mix->name, in_use, 100 * sim.busy / sim.offered, sim.most_passes);
    assert_true(in_use >= 90);
    assert_true(sim.most_passes <=
                OVERDUE_PASSES_PER_CORE * mix->ncores + (mix->nhosts > 1 ? mix->npresent : 0));
}

int main(void)
{
    static struct mix mixes[] = {
        {"one host, any width, seconds", 1, 12, 1, ANY_WIDTH, SECONDS, 0, 0, 30, 0},
        {"one host, mostly narrow, minutes", 1, 12, 1, MOSTLY_NARROW, MINUTES, 0, 0, 30, 0},
        {"one host, powers of two, up to an hour, three users", 1, 32, 3, POWERS_OF_TWO,
         SECONDS_TO_HOURS, 0, 0, 40, 0},
        {"one host, mostly narrow, up to an hour, time limits", 1, 12, 2, MOSTLY_NARROW,
         SECONDS_TO_HOURS, 0, 50, 30, 0},
        {"one host, random arrivals", 1, 12, 2, POWERS_OF_TWO, MINUTES, 0, 0, 100, 80},
        {"four hosts, any width, minutes", 4, 12, 1, ANY_WIDTH, MINUTES, 30, 0, 60, 0},
        {"four hosts, mostly narrow, seconds, three users", 4, 12, 3, MOSTLY_NARROW, SECONDS, 30, 0,
         60, 0},
        {"four hosts, powers of two, up to an hour, time limits", 4, 16, 2, POWERS_OF_TWO,
         SECONDS_TO_HOURS, 20, 30, 60, 0},
        {"three hosts, every job on several", 3, 12, 2, MOSTLY_NARROW, MINUTES, 100, 0, 30, 0},
        {"four hosts, random arrivals", 4, 12, 2, MOSTLY_NARROW, MINUTES, 30, 0, 100, 75},
    };
    struct CMUnitTest tests[PIN_COUNT(mixes)];
    for (size_t i = 0; i < PIN_COUNT(mixes); i++)
        tests[i] = (struct CMUnitTest){mixes[i].name, simulate, .initial_state = &mixes[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
