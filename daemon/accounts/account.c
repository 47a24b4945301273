#include "daemon/accounts/account.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/util/log.h"
#include "daemon/util/record.h"

enum { SAFELY = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };

struct name {
    char text[32];
};

static struct name name_of(const struct account *account, const char *suffix)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%u%s", account->uid, suffix);
    return name;
}

static FILE *open_file(int folder, const char *name, int flags, const char *mode)
{
    int fd = openat(folder, name, flags | SAFELY, 0600);
    FILE *file = fd < 0 ? NULL : fdopen(fd, mode);
    if (!file)
        pin_close(&fd);
    return file;
}

int account_load(struct account *account, int folder)
{
    FILE *file = open_file(folder, name_of(account, "").text, O_RDONLY, "r");
    account->is_stale = !file;
    if (!file)
        return errno == ENOENT || errno == ELOOP || folder < 0 ? 0 : -1;
    char line[4 * SERIES_LINE_SIZE];
    while (fgets(line, sizeof line, file)) {
        enum series_read result = series_read_line(&account->series, line);
        account->is_stale |= result == SERIES_DAMAGED;
        account->is_foreign |= result == SERIES_LATER_VERSION;
    }
    if (account->is_foreign)
        LOG("the hours of uid %u are stored by a later release, and this one adds nothing to them",
            account->uid);
    fclose(file);
    return 0;
}

static int append_last(const struct account *account, int folder)
{
    char line[SERIES_LINE_SIZE];
    struct sample last = series_last(&account->series);
    size_t length = series_format(&last, line);
    int fd = openat(folder, name_of(account, "").text, O_WRONLY | O_APPEND | SAFELY);
    bool failed = fd < 0 || write(fd, line, length) != (ssize_t)length;
    pin_close(&fd);
    return failed ? -1 : 0;
}

static int rewrite(const struct account *account, int folder)
{
    struct name draft = name_of(account, RECORD_DRAFT);
    unlinkat(folder, draft.text, 0);
    FILE *file = open_file(folder, draft.text, O_WRONLY | O_CREAT | O_EXCL, "w");
    if (!file)
        return -1;
    for (size_t i = 0; i < account->series.count; i++) {
        char line[SERIES_LINE_SIZE];
        fwrite(line, 1, series_format(&account->series.samples[i], line), file);
    }
    /* A first sample is not worth making a launch wait for the disk. */
    bool failed = fflush(file) != 0 || ferror(file) ||
                  (account->series.count > 1 && fdatasync(fileno(file)) < 0) ||
                  renameat(folder, draft.text, folder, name_of(account, "").text) < 0;
    fclose(file);
    if (failed)
        unlinkat(folder, draft.text, 0);
    return failed ? -1 : 0;
}

void account_add(struct account *account, int folder, struct sample sample)
{
    bool was_stale = account->is_stale;
    account->is_stale |= series_add(&account->series, sample);
    if (account->is_foreign || (!account->is_stale && append_last(account, folder) == 0))
        return;
    account->is_stale = rewrite(account, folder) < 0;
    if (account->is_stale && !was_stale)
        LOG("cannot store the hours of uid %u, which are kept in memory until it can: %m",
            account->uid);
}
