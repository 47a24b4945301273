#include "libpin/history/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "libpin/sys/clock.h"

#define VERSION "1"
#define CUT "..."

/* The version, and the length of the fields in five digits. */
enum { HEADER = sizeof VERSION "\t00000\t" - 1 };

/* So that a few can be added up. */
#define MAX_NUMBER 999999999999999999

const char *const pin_cause_names[PIN_CAUSES] = {
    [PIN_CAUSE_WAITING] = "waiting",     [PIN_CAUSE_RUNNING] = "running",
    [PIN_CAUSE_LOST] = "lost",           [PIN_CAUSE_KILLED] = "killed",
    [PIN_CAUSE_REBOOTED] = "rebooted",   [PIN_CAUSE_SUCCEEDED] = "succeeded",
    [PIN_CAUSE_FAILED] = "failed",       [PIN_CAUSE_TIMEOUT] = "timeout",
    [PIN_CAUSE_NO_ROOM] = "no-room",     [PIN_CAUSE_INTERRUPTED] = "interrupted",
    [PIN_CAUSE_CANCELLED] = "cancelled",
};

#define AT(member) offsetof(struct pin_record, member)

/* A line has the cause, then these numbers, then these texts. New fields go after all of them. */
static const size_t numbers[] = {
    AT(status),      AT(submitted),  AT(wait_ms),   AT(run_ms),  AT(detached),    AT(nested),
    AT(ranks),       AT(cores),      AT(gpus),      AT(core_ms), AT(gpu_ms),      AT(cpu_ms),
    AT(gpu_busy_ms), AT(peak_bytes), AT(pid_space), AT(pid),     AT(pid_started),
};

static const struct text_field {
    size_t offset, most;
} texts[] = {
    {AT(key), 32},         {AT(host), 128},    {AT(boot), 64},      {AT(id), 128},
    {AT(name), 512},       {AT(message), 512}, {AT(command), 4096}, {AT(sweep), 512},
    {AT(directory), 4096}, {AT(hosts), 8192},  {AT(output), 4096},  {AT(errors), 4096},
    {AT(files), 4096},
};

enum { REQUIRED_TEXTS = 12 };

bool pin_record_has_ended(const struct pin_record *record)
{
    return record->cause > PIN_CAUSE_RUNNING;
}

int64_t pin_record_clock(void)
{
    return pin_microseconds_of_day() / 1000;
}

int64_t pin_record_end(const struct pin_record *record)
{
    return record->submitted + record->wait_ms + MAX(record->run_ms, 0);
}

static const char plain[] = "\\\t\n\r", escaped[] = "\\tnr";

static char *put_text(char *at, const char *text, size_t most)
{
    const char *limit = at + most;
    for (; *text && at < limit; text++) {
        const char *special = strchr(plain, *text);
        if (special)
            *at++ = '\\';
        *at++ = *(special ? &escaped[special - plain] : text);
    }
    return *text ? stpcpy(at, CUT) : at;
}

size_t pin_record_format(const struct pin_record *record, char line[PIN_RECORD_SIZE])
{
    const char *base = (const char *)record;
    char *at = stpcpy(line + HEADER, pin_cause_names[record->cause]);
    for (size_t i = 0; i < PIN_COUNT(numbers); i++) {
        int64_t number = *(const int64_t *)(base + numbers[i]);
        *at++ = '\t';
        if (number >= 0)
            at += sprintf(at, "%" PRId64, MIN(number, MAX_NUMBER));
    }
    for (size_t i = 0; i < PIN_COUNT(texts); i++) {
        *at++ = '\t';
        at = put_text(at, *(const char *const *)(base + texts[i].offset), texts[i].most);
    }
    snprintf(line, HEADER, VERSION "\t%05td", at - line - HEADER);
    line[HEADER - 1] = '\t';
    *at++ = '\n';
    return (size_t)(at - line);
}

/* Each of these reads one field and moves past its tab; *at is NULL if there was none. */

static int64_t take_number(char **at)
{
    char *start = *at, *end = start;
    int64_t number = 0;
    for (; *end >= '0' && *end <= '9' && number <= MAX_NUMBER / 10; end++)
        number = 10 * number + (*end - '0');
    *at = *end == '\t' ? end + 1 : NULL;
    return end > start ? number : PIN_UNKNOWN;
}

static char *take_text(char **at)
{
    char *start = *at, *end = strchrnul(start, '\t');
    *at = *end ? end + 1 : NULL;
    *end = '\0';
    return start;
}

static void unescape(char *text)
{
    char *to = text;
    for (; *text; text++) {
        const char *special = *text == '\\' && text[1] ? strchr(escaped, *++text) : NULL;
        *to++ = *(special ? &plain[special - escaped] : text);
    }
    *to = '\0';
}

/* A later release may have more causes. */
static enum pin_cause cause_named(const char *name)
{
    for (enum pin_cause cause = 0; cause < PIN_CAUSES; cause++) {
        if (*name == *pin_cause_names[cause] && strcmp(name, pin_cause_names[cause]) == 0)
            return cause;
    }
    return PIN_CAUSE_FAILED;
}

static bool take_fields(struct pin_record *record, char *at)
{
    char *base = (char *)record;
    bool has_escapes = strchr(at, '\\');
    record->cause = cause_named(take_text(&at));
    for (size_t i = 0; at && i < PIN_COUNT(numbers); i++)
        *(int64_t *)(base + numbers[i]) = take_number(&at);
    record->files = "";
    for (size_t i = 0; i < PIN_COUNT(texts); i++) {
        if (!at && i < REQUIRED_TEXTS)
            return false;
        if (!at)
            break;
        char *text = take_text(&at);
        if (has_escapes)
            unescape(text);
        *(const char **)(base + texts[i].offset) = text;
    }
    return *record->key && record->submitted >= 0 && record->wait_ms >= 0;
}

/* The length shows a line that was cut short, and a crash leaves zeros where a block is missing. */
enum pin_parsed pin_record_parse(struct pin_record *record, char *line, size_t length)
{
    length -= length > 0 && line[length - 1] == '\r';
    line[length] = '\0';
    char *at = line + pin_bom_length(line, length);
    int64_t version = take_number(&at);
    if (at && version > 1)
        return PIN_PARSED_LATER_VERSION;
    int64_t expected = at && version == 1 ? take_number(&at) : PIN_UNKNOWN;
    if (!at || expected != line + length - at || strlen(line) != length)
        return PIN_PARSED_DAMAGED;
    return take_fields(record, at) ? PIN_PARSED : PIN_PARSED_DAMAGED;
}
