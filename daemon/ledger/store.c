#include "daemon/ledger/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/util/log.h"
#include "daemon/util/record.h"
#include "libpin/sys/proc.h"

#define LIFELINE ".fifo"
#define RECORD ".json"
#define RESERVATION ".kept"

enum { SAFELY = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };

struct name {
    char text[PIN_KEY_SIZE + sizeof RECORD];
};

static struct name name_of(const char *key, const char *suffix)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s%s", key, suffix);
    return name;
}

int store_open(int dir, struct pin_error *err)
{
    int store = -1;
    struct stat info;
    unlinkat(dir, STORE_FOLDER, 0); /* a link, or whatever else is no folder */
    if ((mkdirat(dir, STORE_FOLDER, 0700) < 0 && errno != EEXIST) ||
        (store = openat(dir, STORE_FOLDER, O_RDONLY | O_DIRECTORY | SAFELY)) < 0)
        return pin_fail_errno(err, "cannot make the folder '" STORE_FOLDER "' in PIND_DIR");
    if (fstat(store, &info) == 0 && info.st_uid == geteuid()) {
        fchmod(store, 0700); /* whoever can list it knows the keys */
        return store;
    }
    close(store);
    return pin_fail(err, PIN_INVALID,
                    "the folder '" STORE_FOLDER
                    "' in PIND_DIR is another user's; choose another PIND_DIR");
}

static int open_lifeline(int store, const char *key, struct pin_error *err)
{
    int fd = openat(store, name_of(key, LIFELINE).text, O_RDONLY | SAFELY);
    return fd < 0 ? pin_fail_errno(err, "pind cannot open the claim's FIFO") : fd;
}

/* The lifeline goes last, since it is what store_load() looks for. */
static void forget_job(int store, const char *key)
{
    unlinkat(store, name_of(key, RECORD).text, 0);
    unlinkat(store, name_of(key, LIFELINE).text, 0);
}

/* Whether errno is about the folder, as when that is full or read-only. */
static bool folder_is_at_fault(void)
{
    return errno != ENOMEM && errno != EMFILE && errno != ENFILE;
}

static int make_fifo(int store, const char *key)
{
    struct name name = name_of(key, LIFELINE);
    if (mkfifoat(store, name.text, 0600) == 0)
        return 0;
    if (errno != EEXIST)
        return -1;
    forget_job(store, key); /* a waiter asks again whose record could not be read */
    return mkfifoat(store, name.text, 0600);
}

int store_create_lifeline(int store, const char *key, struct pin_error *err)
{
    if (make_fifo(store, key) == 0)
        return open_lifeline(store, key, err);
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return pin_fail_errno(err, "pind cannot make the claim's FIFO");
    LOG("the claim %s has no FIFO, so the next pind will know it only by its locks: %m", key);
    close(ends[1]);
    return ends[0];
}

int store_extend_lifeline(int read_end, struct pin_error *err)
{
    int fd = pin_proc_reopen(read_end, O_WRONLY);
    return fd < 0 ? pin_fail_errno(err, "pind cannot open the claim's FIFO") : fd;
}

bool store_lifeline_is_held(int read_end)
{
    /* Only a read tells: poll() is silent about writers that left before this end was opened.
     * More bytes than the FIFO has room for come from one that is still there. */
    char stray[16384];
    ssize_t got, total = 0;
    while ((got = read(read_end, stray, sizeof stray)) > 0 &&
           (total += got) <= fcntl(read_end, F_GETPIPE_SZ))
        continue;
    return got != 0;
}

static const char *suffix_of(const struct claim *claim)
{
    return claim->reservation ? RESERVATION : RECORD;
}

int store_save(int store, const struct claim *claim, struct pin_error *err)
{
    struct name name = name_of(claim->key, suffix_of(claim));
    json_object *record = claim_to_record(claim);
    int result = record_write(store, name.text, record, RECORD_UNTIL_REBOOT);
    if (result < 0 && !claim->reservation && folder_is_at_fault()) {
        LOG("cannot store the claim %s, which goes on without: %m", claim->key);
        if (!claim->granted) /* or the next daemon would take a job that runs for a waiter */
            unlinkat(store, name.text, 0);
        result = 0;
    } else if (result < 0) {
        pin_fail_errno(err, "pind cannot store the claim in its folder");
    }
    json_object_put(record);
    return result;
}

void store_forget(int store, const struct claim *claim)
{
    if (claim->reservation)
        unlinkat(store, name_of(claim->key, RESERVATION).text, 0);
    else
        forget_job(store, claim->key);
}

static int read_record(int store, const char *key, const char *suffix, struct stored *stored,
                       struct pin_error *err)
{
    json_object *record = record_read(store, name_of(key, suffix).text, CLAIM_RECORD_VERSION, err);
    if (!record)
        return -1;
    struct claim *claim = claim_from_record(record, err);
    snprintf(stored->parent, sizeof stored->parent, "%s", pin_get_text(record, "parent", NULL));
    json_object_put(record);
    if (!claim)
        return -1;
    if (strcmp(suffix_of(claim), suffix) != 0 || (claim->reservation && !claim->granted)) {
        claim_free(claim);
        return pin_fail(err, PIN_INVALID, "the record is not of the kind that its name says");
    }
    memcpy(claim->key, key, PIN_KEY_SIZE);
    stored->claim = claim;
    return 0;
}

/* Whether there is surely no FIFO, or only a link to somebody else's. */
static bool lacks_lifeline(int store, const char *key)
{
    struct stat info;
    if (fstatat(store, name_of(key, LIFELINE).text, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    return !S_ISFIFO(info.st_mode) || info.st_uid != geteuid();
}

/* These return 1 if they filled *stored. */

static int load_claim(int store, const char *key, struct stored *stored, struct pin_error *err)
{
    if ((stored->lifeline = open_lifeline(store, key, err)) < 0)
        return -1;
    int result = 0;
    if (!store_lifeline_is_held(stored->lifeline))
        forget_job(store, key);
    else if ((result = read_record(store, key, RECORD, stored, err)) == 0)
        return 1;
    pin_close(&stored->lifeline);
    return result;
}

static int load_one(int store, const char *file, struct stored *stored, struct pin_error *err)
{
    char key[PIN_KEY_SIZE];
    snprintf(key, sizeof key, "%s", file);
    const char *suffix = claim_key_is_valid(key) ? file + strlen(key) : "";
    bool is_lifeline = strcmp(suffix, LIFELINE) == 0;
    int result = 0;
    stored->lifeline = -1;
    if ((is_lifeline || strcmp(suffix, RECORD) == 0) && lacks_lifeline(store, key))
        forget_job(store, key);
    else if (is_lifeline)
        result = load_claim(store, key, stored, err);
    else if (strcmp(suffix, RESERVATION) == 0)
        result = read_record(store, key, RESERVATION, stored, err) < 0 ? -1 : 1;
    else if (strstr(suffix, RECORD_DRAFT))
        unlinkat(store, file, 0);
    if (result >= 0 || err->code != PIN_INVALID)
        return result;
    if (is_lifeline)
        LOG("skipping the claim %s, which keeps whatever locks its job holds: %s", key, err->text);
    else
        LOG("skipping the reservation in " STORE_FOLDER "/%s: %s; remove that, and repeat 'pinctl "
            "reserve' if its job still runs",
            file, err->text);
    return 0;
}

static int by_ticket(const void *left, const void *right)
{
    int64_t a = ((const struct stored *)left)->claim->ticket;
    int64_t b = ((const struct stored *)right)->claim->ticket;
    return PIN_COMPARE(a, b);
}

int store_load(int store, struct stored **claims, size_t *count, bool *any_has_ended,
               struct pin_error *err)
{
    size_t nlifelines = 0;
    *any_has_ended = false;
    *count = 0;
    *claims = NULL;
    struct dirent **files;
    int nfiles = scandirat(store, ".", &files, NULL, NULL);
    if (nfiles < 0)
        return pin_fail_errno(err, "cannot list the stored claims");
    *claims = calloc((size_t)nfiles + 1, sizeof **claims);
    int result = *claims ? 0 : pin_fail_memory(err);
    for (int i = 0; i < nfiles; i++) {
        if (*claims && result >= 0 &&
            (result = load_one(store, files[i]->d_name, *claims + *count, err)) > 0)
            ++*count;
        nlifelines += strstr(files[i]->d_name, LIFELINE) != NULL;
        free(files[i]);
    }
    free(files);
    for (size_t i = 0; i < *count; i++)
        nlifelines -= (*claims)[i].lifeline >= 0;
    *any_has_ended = nlifelines > 0;
    if (*count > 0)
        qsort(*claims, *count, sizeof **claims, by_ticket);
    return result < 0 ? -1 : 0;
}
