/* Part 0 is a log of ended jobs, part 1 a running job's record, part 2 a user's account, and part 3
 * a value of --since. The jobs are read and printed, and each must survive being stored again. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/accounts/series.h"
#include "libpin/history/folder.h"
#include "libpin/history/history.h"
#include "pinctl/history/forms.h"
#include "pinctl/history/since.h"
#include "tests/fuzz/fuzz.h"

static void write_file(int folder, const char *name, struct part_of_input part)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, part.text, part.length) < 0)
        die("cannot write a record");
    close(fd);
}

static void remove_files(int folder)
{
    DIR *list = must(pin_folder_list(folder));
    for (const struct dirent *entry; (entry = readdir(list));)
        unlinkat(folder, entry->d_name, 0);
    closedir(list);
}

static void store_again(const struct pin_record *job)
{
    static char line[PIN_RECORD_SIZE];
    struct pin_record again;
    size_t length = pin_record_format(job, line);
    assert(pin_record_parse(&again, line, length - 1) == PIN_PARSED);
    assert(again.cause == job->cause && again.submitted == job->submitted);
}

static void read_jobs(void)
{
    struct pin_history history;
    int result = pin_history_load(&history, NULL);
    assert(result == 0);
    struct jobs jobs = {history.jobs, history.njobs};
    for (size_t i = 0; i < jobs.count; i++)
        store_again(&jobs.items[i]);
    form_json(jobs);
    form_lines(jobs);
    form_details(jobs);
    form_table(jobs, NULL);
    pin_history_clear(&history);
}

/* Each line many times, so that the series is thinned out too. */
static void read_account(char *text, int64_t since)
{
    static struct series series;
    series.count = 0;
    for (char *end, *line = text; (end = strchr(line, '\n')); line = end + 1) {
        for (int i = 0; i < SERIES_MOST / 8; i++)
            series_read_line(&series, line);
    }
    for (enum total total = 0; total < TOTALS; total++)
        assert(series_total_at(&series, total, since) >= 0);
}

void fuzz(void)
{
    struct pin_folder folder;
    char *path = xformat("%s/pin-fuzz.XXXXXX", pin_getenv("TMPDIR", "/tmp"));
    if (!mkdtemp(path) || setenv("PIN_HISTORY", path, 1) < 0 ||
        pin_folder_open(&folder, path, true) < 0)
        die("cannot make a folder");
    write_file(folder.top, "ended-fuzz.log", parts[0]);
    write_file(folder.running, "9e03b5c8d2417f6a", parts[1]);
    read_jobs();
    remove_files(folder.running);
    remove_files(folder.top);
    unlinkat(folder.top, "running", AT_REMOVEDIR);
    pin_folder_close(&folder);
    rmdir(path);
    free(path);

    int64_t since;
    if (since_parse(parts[3].text, 1772368200000, &since) == 0)
        read_account(parts[2].text, since);
}
