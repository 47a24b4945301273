/* Parts 0 and 1 have a record a line, of live jobs and of reservations, whose keys count up from 0
 * through both. Part 2 is the record of drains. A daemon starts on them, serves, and restarts. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/host/drains.h"
#include "daemon/ledger/store.h"
#include "tests/fuzz/pind.h"

enum { MOST_RECORDS = 8 };

static void write_file(const char *name, const char *text)
{
    int fd = openat(pind_folder(), name, O_WRONLY | O_CREAT, 0600);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        die("cannot write a record");
    close(fd);
}

static void store(size_t key, const char *record, bool of_job)
{
    char *name = xformat(STORE_FOLDER "/%016zx.%s", key, of_job ? "json" : "kept"),
         *lifeline = xformat(STORE_FOLDER "/%016zx.fifo", key);
    write_file(name, record);
    if (of_job && mkfifoat(pind_folder(), lifeline, 0600) == 0)
        pind_hold(openat(pind_folder(), lifeline, O_RDWR));
    free(name);
    free(lifeline);
}

static void ask(uid_t uid, const char *verb, size_t key)
{
    char *line =
        xformat("{\"version\":1,\"verb\":\"%s\",\"key\":\"%016zx\",\"job\":\"7.pbs\","
                "\"inside_batch\":\"7.pbs\",\"request\":{\"groups\":[{\"ranks\":2}]},"
                "\"ranks\":[0,1],\"slots\":2,\"for_uid\":60001,\"pid\":21,\"cpus\":\"2-3\"}",
                verb, key);
    pind_ask(uid, 42, line);
    free(line);
}

static void serve(size_t nrecords)
{
    ask(0, "status", 0);
    for (size_t key = 0; key <= nrecords; key++)
        ask(60001, "claim", key);
    ask(0, "enter", 0);
    ask(0, "reserve", 0);
    ask(0, "drain", 0);
    pind_end_job();
    ask(0, "release", 0);
    int result = pind_start();
    assert(result == 0);
}

void fuzz(void)
{
    size_t count = 0;
    for (size_t part = 0; part < 2; part++) {
        for (char *rest = parts[part].text, *line;
             count < MOST_RECORDS && (line = strsep(&rest, "\n")) && *line;)
            store(count++, line, part == 0);
    }
    if (*parts[2].text)
        write_file(DRAINS_FILE, parts[2].text);
    if (pind_start() == 0)
        serve(count);
    pind_clear();
}
