#include "launcher/util/value.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n\v\f"

bool scan_number(const char **at, size_t most, size_t *number)
{
    if (!isdigit((unsigned char)**at))
        return false;
    char *end;
    *number = strtoul(*at, &end, 10);
    *at = end;
    return *number <= most;
}

bool scan_range(const char **at, size_t most, size_t *first, size_t *last)
{
    if (!scan_number(at, most, first))
        return false;
    *last = *first;
    if (**at != '-')
        return true;
    ++*at;
    return scan_number(at, most, last) && *last >= *first;
}

const char *after_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncasecmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool is_one_of(const char *word, const char *words)
{
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (strncasecmp(word, words, length) == 0 && !word[length])
            return true;
    }
    return false;
}

bool abbreviates(const char *word, const char *name)
{
    return *word && after_prefix(name, word);
}

bool is_off(const char *word)
{
    return is_one_of(word, "0 off no disable disabled false n f");
}

bool is_variable_name(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (!isalnum((unsigned char)text[i]) && text[i] != '_')
            return false;
    }
    return length > 0 && !isdigit((unsigned char)*text);
}

char *trim(char *text)
{
    text += strspn(text, SPACES);
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text;
}

struct strings split(const char *text, const char *separators)
{
    struct strings pieces = {0};
    char *copy = xstrdup(text);
    for (char *rest = copy; rest;)
        strings_add(&pieces, trim(strsep(&rest, separators)));
    free(copy);
    return pieces;
}

struct strings split_words(const char *text)
{
    struct strings words = {0};
    char *copy = xstrdup(text), *rest;
    for (char *word = strtok_r(copy, SPACES, &rest); word; word = strtok_r(NULL, SPACES, &rest))
        strings_add(&words, word);
    free(copy);
    return words;
}

void strings_add_all(struct strings *list, struct strings more)
{
    for (size_t i = 0; i < more.count; i++)
        strings_add(list, more.items[i]);
    strings_clear(&more);
}

void replace_text(char **owned, const char *text)
{
    char *copy = text ? xstrdup(text) : NULL;
    free(*owned);
    *owned = copy;
}

int read_count(const char *text, size_t most, size_t *count, struct pin_error *err)
{
    /* `wc -l` and Fortran pad their numbers. */
    const char *at = text + strspn(text, SPACES);
    if (!scan_number(&at, most, count) || at[strspn(at, SPACES)] || !*count)
        return refuse(err, "give a whole number from 1 to %zu", most);
    return 0;
}

int read_switch(const char *text, bool *on, struct pin_error *err)
{
    size_t number;
    *on = is_one_of(text, "on yes enable enabled true y t") ||
          read_count(text, INT_MAX, &number, NULL) == 0;
    if (!*on && !is_off(text))
        return refuse(err, "write 1, on, yes or enable; or 0, off, no or disable");
    return 0;
}

/* Returns what follows the number, or NULL if there is none. */
static const char *scan_decimal(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") ? end : NULL;
}

/* These two return milliseconds, or a negative number. */

/* "90s" or "1h30m", with the largest unit first. */
static double scan_units(const char *at)
{
    static const struct {
        const char *name;
        double milliseconds;
    } units[] = {{"d", 86400e3}, {"h", 3600e3}, {"m", 60e3}, {"s", 1e3}, {"ms", 1}};
    double total = 0, number;
    for (size_t i = 0; i < PIN_COUNT(units); i++) {
        const char *unit = scan_decimal(at, &number);
        const char *rest = unit ? after_prefix(unit, units[i].name) : NULL;
        if (!rest || isalpha((unsigned char)*rest))
            continue;
        total += number * units[i].milliseconds;
        if (!*(at = rest))
            return total;
    }
    return -1;
}

/* Seconds, with minutes, hours and days before them as in "1:30:00" or Slurm's "2-12:00:00". */
static double scan_clock(const char *text)
{
    static const double places[] = {1e3, 60e3, 3600e3, 86400e3};
    struct strings fields = split(text, ":-");
    const char *dash = strrchr(text, '-');
    bool valid = dash ? fields.count == PIN_COUNT(places) && dash == strpbrk(text, ":-")
                      : fields.count <= PIN_COUNT(places);
    double total = 0, number;
    for (size_t i = 0; i < fields.count && valid; i++) {
        const char *end = scan_decimal(fields.items[fields.count - 1 - i], &number);
        valid = end && !*end;
        total += number * places[i];
    }
    strings_clear(&fields);
    return valid ? total : -1;
}

int read_duration(const char *text, int64_t *milliseconds, struct pin_error *err)
{
    static const double ten_years = 3650 * 86400e3;
    double total = MAX(scan_units(text), scan_clock(text));
    if (total < 0 || total > ten_years)
        return refuse(err,
                      "give a time such as 90, 90s, 5m, 1h30m or 1:30:00, of at most ten years");
    *milliseconds = MAX((int64_t)total, total > 0);
    return 0;
}

int read_positive_duration(const char *text, int64_t *milliseconds, struct pin_error *err)
{
    if (read_duration(text, milliseconds, err) < 0)
        return -1;
    return *milliseconds > 0 ? 0 : refuse(err, "write a time above 0, such as 90s or 5m");
}

int read_size(const char *text, uint64_t *bytes, struct pin_error *err)
{
    /* A bare number is refused: Slurm would read it as megabytes, and ulimit as kilobytes. */
    static const char *const units[] = {"k kb kib", "m mb mib", "g gb gib", "t tb tib"};
    static const double most = 0x1p50;
    double number;
    const char *unit = scan_decimal(text, &number);
    for (size_t i = 0; unit && i < PIN_COUNT(units); i++) {
        number *= 1024;
        if (is_one_of(unit, units[i]) && number >= 1 && number <= most) {
            *bytes = (uint64_t)number;
            return 0;
        }
    }
    return refuse(err, "give a size with its unit, such as 512M or 4G, above 0 and up to 1024T");
}

int read_set(const char *text, hwloc_bitmap_t *set, struct pin_error *err)
{
    hwloc_bitmap_free(*set);
    *set = pin_set_parse(text, err);
    return *set ? 0 : -1;
}

enum pin_level level_named(const char *word)
{
    static const char *const names[PIN_LEVELS] = {
        [PIN_LEVEL_MACHINE] = "node machine board",
        [PIN_LEVEL_PACKAGE] = "socket package sock sockets",
        [PIN_LEVEL_NUMA] = "numa numanode",
        [PIN_LEVEL_L3] = "l3cache l3 l3ucache l3dcache cache3 cache",
        [PIN_LEVEL_L2] = "l2cache l2 l2ucache l2dcache cache2",
        [PIN_LEVEL_L1] = "l1cache l1 l1ucache l1dcache cache1",
        [PIN_LEVEL_CORE] = "core cores",
        [PIN_LEVEL_THREAD] = "hwthread hwthreads",
    };
    enum pin_level level = 0;
    while (level < PIN_LEVELS && !is_one_of(word, names[level]))
        level++;
    return level;
}

enum { LONGEST_SPELLING = sizeof((struct suggestion){0}.best) - 1 };

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t na, const char *b, size_t nb)
{
    size_t cost[LONGEST_SPELLING + 1][LONGEST_SPELLING + 1];
    for (size_t i = 0; i <= na; i++) {
        for (size_t j = 0; j <= nb; j++) {
            cost[i][j] = MAX(i, j);
            if (!i || !j)
                continue;
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = MIN(cost[i - 1][j - 1] + differs, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[na][nb];
}

void suggestion_offer(struct suggestion *suggestion, const char *spelling, size_t length)
{
    size_t dashes = strspn(spelling, "-"), typed = strlen(suggestion->typed);
    if (typed > LONGEST_SPELLING || length > LONGEST_SPELLING)
        return;
    size_t distance = edit_distance(suggestion->typed, typed, spelling + dashes, length - dashes);
    if (typed >= 3 && strncmp(spelling + dashes, suggestion->typed, typed) == 0)
        distance = MIN(distance, 1); /* an abbreviation */
    if (distance <= (typed + 1) / 3 && (!*suggestion->best || distance < suggestion->distance)) {
        suggestion->distance = distance;
        snprintf(suggestion->best, sizeof suggestion->best, "%.*s", (int)length, spelling);
    }
}

int refuse_word(const char *word, const char *words, struct pin_error *err)
{
    struct suggestion suggestion = {.typed = word};
    char list[256] = "";
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        suggestion_offer(&suggestion, words, length);
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%.*s",
                 !used           ? ""
                 : words[length] ? ", "
                                 : " or ",
                 (int)length, words);
    }
    if (*suggestion.best)
        return refuse(err, "'%.60s' is not known; did you mean %s? Write %s", word, suggestion.best,
                      list);
    return refuse(err, "'%.60s' is not known; write %s", word, list);
}
