#include "daemon/accounts/accounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "daemon/accounts/account.h"
#include "daemon/util/log.h"
#include "libpin/history/record.h"

#define FOLDER "usage"

/* While anything is held, so that a crash loses no more than this. */
enum { CHECKPOINT_SECONDS = 60 };

struct user {
    struct account account;
    int64_t sampled;           /* when its last sample was taken, by pin_now() */
    hwloc_bitmap_t cpus, gpus; /* scratch, for what it holds */
    SLIST_ENTRY(user) link;
};

struct accounts {
    const struct ledger *ledger;
    int folder;
    struct event *checkpoint;
    SLIST_HEAD(, user) users;
};

static void user_free(struct user *user)
{
    hwloc_bitmap_free(user->cpus);
    hwloc_bitmap_free(user->gpus);
    free(user);
}

/* NULL if memory or descriptors ran out. */
static struct user *find_user(struct accounts *accounts, uid_t uid)
{
    struct user *user;
    SLIST_FOREACH(user, &accounts->users, link)
    {
        if (user->account.uid == uid)
            return user;
    }
    if (!(user = calloc(1, sizeof *user)))
        return NULL;
    user->account.uid = uid;
    user->sampled = pin_now();
    user->cpus = hwloc_bitmap_alloc();
    user->gpus = hwloc_bitmap_alloc();
    if (!user->cpus || !user->gpus || account_load(&user->account, accounts->folder) < 0) {
        user_free(user);
        return NULL;
    }
    SLIST_INSERT_HEAD(&accounts->users, user, link);
    return user;
}

static struct sample sample_at(const struct user *user, int64_t now)
{
    struct sample sample = series_last(&user->account.series);
    sample.date = pin_record_clock();
    sample.totals[TOTAL_CORE_MS] += (now - user->sampled) * sample.cores;
    sample.totals[TOTAL_GPU_MS] += (now - user->sampled) * sample.gpus;
    return sample;
}

static void add_sample(struct accounts *accounts, struct user *user, struct sample sample,
                       int64_t now)
{
    user->sampled = now;
    account_add(&user->account, accounts->folder, sample);
}

static bool holds_any(struct sample sample)
{
    return sample.cores > 0 || sample.gpus > 0;
}

/* A core that two of a user's jobs share counts once, as does one that a nested job has. */
static void gather_holdings(struct accounts *accounts)
{
    struct user *user;
    const struct claim *claim;
    SLIST_FOREACH(user, &accounts->users, link)
    {
        hwloc_bitmap_zero(user->cpus);
        hwloc_bitmap_zero(user->gpus);
    }
    const struct holding *holding;
    LIST_FOREACH (holding, &accounts->ledger->holdings.plain, link) {
        if ((user = find_user(accounts, holding->uid)))
            pin_set_add(user->cpus, holding->cpus);
    }
    TAILQ_FOREACH (claim, &accounts->ledger->holdings.special, in_special) {
        if (!(user = find_user(accounts, claim->uid)))
            continue;
        if (claim_holds_cores(claim))
            pin_set_add(user->cpus, claim->placement.cpus);
        pin_set_add(user->gpus, claim->placement.gpus);
    }
}

static struct sample with_holdings(const struct accounts *accounts, const struct user *user,
                                   struct sample sample)
{
    sample.cores = hwloc_bitmap_iszero(user->cpus)
                       ? 0
                       : (int64_t)pin_topo_count_cores(accounts->ledger->topo, user->cpus);
    sample.gpus = hwloc_bitmap_weight(user->gpus);
    return sample;
}

void accounts_follow(struct accounts *accounts)
{
    if (!accounts)
        return;
    int64_t now = pin_now();
    bool is_any_held = false;
    struct user *user;
    gather_holdings(accounts);
    SLIST_FOREACH(user, &accounts->users, link)
    {
        struct sample last = series_last(&user->account.series);
        struct sample held = with_holdings(accounts, user, last);
        is_any_held |= holds_any(held);
        if (held.cores != last.cores || held.gpus != last.gpus)
            add_sample(accounts, user, with_holdings(accounts, user, sample_at(user, now)), now);
    }
    if (!is_any_held)
        event_del(accounts->checkpoint);
    else if (!event_pending(accounts->checkpoint, EV_TIMEOUT, NULL))
        event_add(accounts->checkpoint, &(struct timeval){.tv_sec = CHECKPOINT_SECONDS});
}

/* With `is_last`, the samples say that nothing more is known to be held. */
static void sample_holders(struct accounts *accounts, bool is_last)
{
    int64_t now = pin_now();
    struct user *user;
    SLIST_FOREACH(user, &accounts->users, link)
    {
        struct sample sample = sample_at(user, now);
        if (!holds_any(sample) && !user->account.is_stale)
            continue;
        if (is_last)
            sample.cores = sample.gpus = 0;
        add_sample(accounts, user, sample, now);
    }
}

static void on_checkpoint(evutil_socket_t fd, short what, void *accounts)
{
    (void)fd, (void)what;
    sample_holders(accounts, false);
}

/* What is still held has been held while no daemon ran. What has gone was held when the last daemon
 * died, and that was before its next checkpoint. */
static int64_t held_meanwhile(int64_t before, int64_t still, int64_t gap)
{
    struct sysinfo system = {.uptime = INT32_MAX};
    sysinfo(&system);
    return still * MIN(gap, (int64_t)system.uptime * 1000) +
           MAX(before - still, 0) * MIN(gap, (int64_t)CHECKPOINT_SECONDS * 1000);
}

static void bridge_restart(struct accounts *accounts)
{
    struct user *user;
    gather_holdings(accounts);
    SLIST_FOREACH(user, &accounts->users, link)
    {
        struct sample last = series_last(&user->account.series);
        struct sample next = with_holdings(accounts, user, last);
        next.date = pin_record_clock();
        int64_t gap = last.date ? MAX(next.date - last.date, 0) : 0;
        next.totals[TOTAL_CORE_MS] += held_meanwhile(last.cores, next.cores, gap);
        next.totals[TOTAL_GPU_MS] += held_meanwhile(last.gpus, next.gpus, gap);
        if (holds_any(last) || holds_any(next))
            add_sample(accounts, user, next, pin_now());
    }
}

static int open_folder(int dir, const char *state_dir)
{
    mkdirat(dir, state_dir, 0700);
    int state = openat(dir, state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    mkdirat(state, FOLDER, 0700);
    int folder = openat(state, FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        LOG("users' hours last only as long as this pind, as it cannot make %s/" FOLDER ": %m",
            state_dir);
    pin_close(&state);
    return folder;
}

static void load_users(struct accounts *accounts)
{
    struct dirent **files;
    int count = scandirat(accounts->folder, ".", &files, NULL, NULL);
    for (int i = 0; i < count; i++) {
        char *end;
        unsigned long uid = strtoul(files[i]->d_name, &end, 10);
        if (!*end && !find_user(accounts, (uid_t)uid))
            LOG("cannot read the hours of uid %lu: %m", uid);
        free(files[i]);
    }
    if (count >= 0)
        free(files);
}

struct accounts *accounts_create(struct event_base *base, const struct ledger *ledger, int dir,
                                 const char *state_dir, struct pin_error *err)
{
    struct accounts *accounts = pin_calloc(1, sizeof *accounts, err);
    if (!accounts)
        return NULL;
    if (!(accounts->checkpoint = evtimer_new(base, on_checkpoint, accounts))) {
        free(accounts);
        pin_fail_memory(err);
        return NULL;
    }
    accounts->ledger = ledger;
    accounts->folder = open_folder(dir, state_dir);
    load_users(accounts);
    bridge_restart(accounts);
    return accounts;
}

void accounts_destroy(struct accounts *accounts)
{
    if (!accounts)
        return;
    sample_holders(accounts, true);
    for (struct user *user; (user = SLIST_FIRST(&accounts->users)); user_free(user))
        SLIST_REMOVE_HEAD(&accounts->users, link);
    event_free(accounts->checkpoint);
    pin_close(&accounts->folder);
    free(accounts);
}

void accounts_add_used(struct accounts *accounts, uid_t uid, int64_t cpu_ms, int64_t gpu_busy_ms)
{
    struct user *user = accounts ? find_user(accounts, uid) : NULL;
    if (!user)
        return;
    int64_t now = pin_now();
    struct sample sample = sample_at(user, now);
    sample.totals[TOTAL_CPU_MS] += cpu_ms;
    sample.totals[TOTAL_GPU_BUSY_MS] += gpu_busy_ms;
    add_sample(accounts, user, sample, now);
}

static json_object *user_to_json(const struct user *user, int64_t since)
{
    static const char *const keys[TOTALS] = {"core_ms", "gpu_ms", "cpu_ms", "gpu_busy_ms"};
    const struct series *series = &user->account.series;
    struct sample last = series_last(series), now = sample_at(user, pin_now());
    json_object *json = PIN_OBJECT({"uid", pin_json_int(user->account.uid)});
    for (enum total total = 0; total < TOTALS; total++) {
        int64_t before = since > last.date ? sample_between(&last, &now, total, since)
                                           : series_total_at(series, total, since);
        pin_json_put(&json, keys[total], pin_json_int(now.totals[total] - before));
    }
    return json;
}

json_object *accounts_to_json(const struct accounts *accounts, int64_t since)
{
    json_object *users = json_object_new_array();
    const struct user *user;
    SLIST_FOREACH(user, &accounts->users, link)
    pin_json_append(&users, user_to_json(user, since));
    return users;
}
