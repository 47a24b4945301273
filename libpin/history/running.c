#include "libpin/history/running.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libpin/sys/proc.h"

/* A head rewrites its record every minute, unless it is stopped. */
#define LOST_MS ((int64_t)15 * 60 * 1000)
#define FORGOTTEN_MS ((int64_t)30 * 86400 * 1000)

struct review {
    const struct pin_folder *folder;
    struct pin_place here;
    int64_t now;
    char text[PIN_RECORD_SIZE], again[PIN_RECORD_SIZE];
};

struct pin_place pin_place_here(void)
{
    struct pin_place place = {0};
    char boot[64];
    struct stat info;
    pin_host_name(place.host, sizeof place.host);
    pin_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    memcpy(place.boot, boot, strnlen(boot, strlen("01234567-0123")));
    place.pid_space = stat("/proc/self/ns/pid", &info) == 0 ? (int64_t)info.st_ino : 0;
    return place;
}

static bool head_lives(const struct pin_record *record)
{
    struct pin_proc head;
    return record->pid <= INT32_MAX && pin_proc_read((pid_t)record->pid, &head) == 0 &&
           head.started == record->pid_started && head.state != 'Z';
}

static enum pin_cause infer_cause(const struct review *review, const struct pin_record *record)
{
    const struct pin_place *here = &review->here;
    bool knows_boots = *record->boot && *here->boot;
    bool is_same_boot = strcmp(record->boot, here->boot) == 0;
    if (pin_record_has_ended(record))
        return record->cause;
    if (knows_boots && is_same_boot && record->pid_space == here->pid_space)
        return head_lives(record) ? record->cause : PIN_CAUSE_KILLED;
    if (knows_boots && !is_same_boot && strcmp(record->host, here->host) == 0)
        return PIN_CAUSE_REBOOTED;
    return review->now - pin_record_end(record) > LOST_MS ? PIN_CAUSE_LOST : record->cause;
}

/* The head may be writing it, so it counts only once two reads agree. Returns false if it is gone.
 */
static bool read_line(struct review *review, const char *key, size_t *length)
{
    size_t size;
    int file = pin_folder_open_file(review->folder->running, key, &size);
    if (file < 0)
        return false;
    ssize_t got;
    do
        got = pread(file, review->text, sizeof review->text - 1, 0);
    while (got > 0 && pread(file, review->again, (size_t)got, 0) == got &&
           memcmp(review->text, review->again, (size_t)got) != 0);
    close(file);
    const char *end = memchr(review->text, '\n', (size_t)MAX(got, 0));
    *length = end ? (size_t)(end - review->text) : 0;
    return true;
}

/* A crash can leave a file without its contents. */
static void remove_if_old(const struct review *review, const char *key)
{
    struct stat info;
    if (fstatat(review->folder->running, key, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        review->now - (int64_t)info.st_mtime * 1000 > FORGOTTEN_MS)
        unlinkat(review->folder->running, key, 0);
}

static bool read_record(struct review *review, const char *key, struct pin_record *record)
{
    size_t length;
    if (!read_line(review, key, &length))
        return false;
    if (pin_record_parse(record, review->text, length) == PIN_PARSED)
        return strcmp(record->key, key) == 0;
    remove_if_old(review, key);
    return false;
}

/* A lost head may only be stopped, and its own host can say more. */
static void move_to_log(struct review *review, const struct pin_record *record)
{
    if (record->cause == PIN_CAUSE_LOST && review->now - pin_record_end(record) <= FORGOTTEN_MS)
        return;
    size_t length = pin_record_format(record, review->again);
    pin_folder_conclude(review->folder, record->key, review->here.host,
                        (struct pin_line){review->again, length, .is_durable = false});
}

static bool review_one(struct review *review, const char *key, struct pin_record *record)
{
    if (!read_record(review, key, record))
        return false;
    enum pin_cause cause = infer_cause(review, record);
    /* It may have had its last word since that was read. */
    if (cause == PIN_CAUSE_KILLED && !read_record(review, key, record))
        return false;
    if (!pin_record_has_ended(record) && cause != record->cause) {
        record->cause = cause;
        record->status = 128 + SIGKILL;
    }
    if (pin_record_has_ended(record))
        move_to_log(review, record);
    return true;
}

static bool is_key(const char *name)
{
    return strlen(name) == 16 && strspn(name, "0123456789abcdef") == 16;
}

int pin_running_review(const struct pin_folder *folder,
                       int (*visit)(void *context, const struct pin_record *), void *context)
{
    DIR *list = pin_folder_list(folder->running);
    if (!list)
        return 0;
    struct review *review = malloc(sizeof *review);
    int result = review ? 0 : -1;
    if (review) {
        review->folder = folder;
        review->here = pin_place_here();
        review->now = pin_record_clock();
    }
    for (const struct dirent *entry; result == 0 && (entry = readdir(list));) {
        struct pin_record record;
        if (is_key(entry->d_name) && review_one(review, entry->d_name, &record) && visit)
            result = visit(context, &record);
    }
    free(review);
    closedir(list);
    return result;
}
