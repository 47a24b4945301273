#include "libpin/history/history.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libpin/history/running.h"

/* Far more than a head lets a log grow to. */
enum { MAX_LOG = 1 << 30 };

/* Lines that records point into. */
struct pin_history_text {
    struct pin_history_text *next;
    ino_t file;
    char bytes[];
};

struct loader {
    struct pin_history *history;
    size_t room; /* in history->jobs */
    char scratch[PIN_RECORD_SIZE];
};

static char *add_text(struct pin_history *history, size_t length, ino_t file)
{
    struct pin_history_text *text = malloc(sizeof *text + length + 1);
    if (!text)
        return NULL;
    text->next = history->texts;
    text->file = file;
    history->texts = text;
    return text->bytes;
}

static int add_line(struct loader *loader, char *line, size_t length)
{
    struct pin_history *history = loader->history;
    if (length == 0 || (length == 1 && *line == '\r'))
        return 0;
    if (history->njobs == loader->room) {
        size_t room = MAX(2 * loader->room, 1024);
        struct pin_record *jobs = reallocarray(history->jobs, room, sizeof *jobs);
        if (!jobs)
            return -1;
        history->jobs = jobs;
        loader->room = room;
    }
    enum pin_parsed parsed = pin_record_parse(&history->jobs[history->njobs], line, length);
    history->njobs += parsed == PIN_PARSED;
    history->ndamaged += parsed == PIN_PARSED_DAMAGED;
    history->nlater += parsed == PIN_PARSED_LATER_VERSION;
    return 0;
}

static int add_copy(void *context, const struct pin_record *record)
{
    struct loader *loader = context;
    size_t length = pin_record_format(record, loader->scratch) - 1;
    char *line = add_text(loader->history, length, 0);
    return line ? add_line(loader, memcpy(line, loader->scratch, length), length) : -1;
}

/* A last line without its newline is still being written, or was cut short. */
static int read_log(struct loader *loader, int file, size_t size, ino_t number)
{
    char *at = add_text(loader->history, size, number);
    ssize_t got = at ? read(file, at, size) : -1;
    if (got < 0)
        return -1;
    for (char *end = at + got, *newline; (newline = memchr(at, '\n', (size_t)(end - at)));
         at = newline + 1) {
        if (add_line(loader, at, (size_t)(newline - at)) < 0)
            return -1;
    }
    return 0;
}

static bool has_read(const struct pin_history *history, ino_t file)
{
    const struct pin_history_text *text = history->texts;
    while (text && text->file != file)
        text = text->next;
    return text;
}

/* Returns 1 if it had not been read under any name. */
static int read_if_new(struct loader *loader, int top, const char *name)
{
    size_t size;
    struct stat info;
    int file = pin_folder_open_file(top, name, &size), result = 0;
    if (file < 0)
        return errno == ENOENT || errno == EPERM || errno == ELOOP ? 0 : -1;
    if (fstat(file, &info) == 0 && !has_read(loader->history, info.st_ino))
        result = read_log(loader, file, MIN(size, MAX_LOG), info.st_ino) ?: 1;
    pin_close(&file);
    return result;
}

/* A log may get another name meanwhile, so the folder is listed until it shows nothing new. */
static int read_logs(struct loader *loader, int top)
{
    DIR *list = pin_folder_list(top);
    int result = list ? 0 : -1;
    for (int pass = 0, nread = 1; result >= 0 && (pass < 2 || nread > 0); pass++) {
        nread = 0;
        rewinddir(list);
        for (const struct dirent *entry; result >= 0 && (entry = readdir(list));) {
            if (pin_folder_is_log(entry->d_name))
                nread += result = read_if_new(loader, top, entry->d_name);
        }
    }
    int problem = errno;
    if (list)
        closedir(list);
    errno = problem;
    return MIN(result, 0);
}

/* Of one job's records, the best informed comes last. */
static int by_submission(const void *left, const void *right)
{
    const struct pin_record *a = left, *b = right;
    return PIN_COMPARE(a->submitted, b->submitted)
               ?: strcmp(a->key, b->key)
               ?: PIN_COMPARE(a->cause, b->cause);
}

static void merge(struct pin_history *history)
{
    struct pin_record *jobs = history->jobs;
    size_t kept = 0;
    if (history->njobs > 0)
        qsort(jobs, history->njobs, sizeof *jobs, by_submission);
    for (size_t i = 0; i < history->njobs; i++) {
        kept -= kept > 0 && jobs[kept - 1].submitted == jobs[i].submitted &&
                strcmp(jobs[kept - 1].key, jobs[i].key) == 0;
        jobs[kept++] = jobs[i];
    }
    history->njobs = kept;
}

/* In this order, a job that ends meanwhile is seen at least once. */
static int read_folder(struct pin_history *history, const struct pin_folder *folder)
{
    struct loader *loader = calloc(1, sizeof *loader);
    if (!loader)
        return -1;
    loader->history = history;
    int result = pin_running_review(folder, add_copy, loader) ?: read_logs(loader, folder->top);
    free(loader);
    merge(history);
    return result;
}

int pin_history_load(struct pin_history *history, struct pin_error *err)
{
    char path[PATH_MAX];
    struct pin_folder folder;
    *history = (struct pin_history){0};
    if (pin_history_folder(path, err) < 0)
        return -1;
    int result = pin_folder_open(&folder, path, false) ?: read_folder(history, &folder);
    pin_folder_close(&folder);
    if (result == 0 || errno == ENOENT)
        return 0;
    if (errno == EPERM)
        return pin_fail(err, PIN_INVALID,
                        "the history in %s is another user's; set HOME or PIN_HISTORY to a folder "
                        "of your own",
                        path);
    return pin_fail_errno(err, "cannot read the history in %s", path);
}

void pin_history_clear(struct pin_history *history)
{
    for (struct pin_history_text *text; (text = history->texts); free(text))
        history->texts = text->next;
    free(history->jobs);
    *history = (struct pin_history){0};
}

bool pin_history_matches(const struct pin_record *job, const char *word)
{
    return *word && (!strcmp(job->id, word) || !strcmp(job->name, word) || !strcmp(job->key, word));
}

const struct pin_record *pin_history_find(const struct pin_history *history, const char *word)
{
    for (size_t i = history->njobs; i-- > 0;) {
        if (pin_history_matches(&history->jobs[i], word))
            return &history->jobs[i];
    }
    return NULL;
}
