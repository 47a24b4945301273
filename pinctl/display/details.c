/* The section of a host's status that only a job's owner and root see: its directory and command
 * line. */
#include <limits.h>
#include <string.h>

#include "pinctl/display/sections.h"

static void add_word(char *line, size_t size, const char *word)
{
    size_t used = strlen(line);
    const char *quote = *word && !strchr(word, ' ') ? "" : strchr(word, '\'') ? "\"" : "'";
    snprintf(line + used, size - used, " %s%s%s", quote, word, quote);
}

/* Its end tells it from others. */
static void put_directory(struct table_row *row, json_object *job)
{
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s", pin_get_text(job, "directory", NULL));
    for (int width = TABLE_CELL_SIZE; strlen(directory) >= TABLE_CELL_SIZE && width > 0; width--)
        screen_cut(directory, width, true);
    table_put(row, "%s", directory);
}

static void put_details(struct table_row *row, json_object *job)
{
    char line[2 * TABLE_CELL_SIZE];
    snprintf(line, sizeof line, "%s", short_command(job));
    for (size_t i = 0; i < pin_get_length(job, "arguments", NULL); i++)
        add_word(line, sizeof line,
                 json_object_get_string(pin_get_item(job, "arguments", i)) ?: "");
    table_put(row, "%s", pin_get_text(job, "job", NULL));
    put_directory(row, job);
    table_put(row, "%s", pin_make_printable(line));
}

static size_t list_details(struct table_row rows[], const struct snapshot *snapshot,
                           struct pin_error *err)
{
    static const char *const lists[] = {"jobs", "waiting"};
    size_t nrows = 0;
    for (size_t list = 0; list < PIN_COUNT(lists); list++) {
        for (size_t i = 0; i < pin_get_length(snapshot->status, lists[list], err); i++) {
            json_object *job = pin_get_item(snapshot->status, lists[list], i);
            if (!pin_get(job, "directory"))
                continue;
            table_put(&rows[nrows], " ");
            put_details(&rows[nrows++], job);
        }
    }
    return nrows;
}

static const struct table_column columns[] = {
    {"", TABLE_WORD},
    {"JOB", TABLE_NAME},
    {"DIRECTORY", TABLE_NAME},
    {"COMMAND LINE", TABLE_TEXT},
    {0},
};
const struct section details_section = {columns, list_details};
