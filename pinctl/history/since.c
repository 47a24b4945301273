#include "pinctl/history/since.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "pinctl/args.h"

/* These return -1 for a text of another kind. */

/* "90m" or "1d12h". A bare number could be a year as well as seconds. */
static int64_t read_ago(const char *at, int64_t now)
{
    static const char units[] = "smhdw";
    static const double seconds[] = {1, 60, 3600, 86400, 604800};
    double total = 0;
    do {
        char *end;
        double number = strtod(at, &end);
        const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
        if (!unit || end == at || end != at + strspn(at, "0123456789."))
            return -1;
        total += number * seconds[unit - units] * 1000;
        at = end + 1;
    } while (*at);
    return total < (double)now ? now - (int64_t)total : 0;
}

static struct tm midnight(int64_t now)
{
    struct tm day;
    localtime_r(&(time_t){now / 1000}, &day);
    return (struct tm){
        .tm_year = day.tm_year, .tm_mon = day.tm_mon, .tm_mday = day.tm_mday, .tm_isdst = -1};
}

static int64_t date_of(struct tm *local)
{
    return MAX((int64_t)mktime(local) * 1000, 0);
}

static int64_t read_day(const char *text, int64_t now)
{
    struct tm day = midnight(now);
    if (strcasecmp(text, "yesterday") == 0)
        day.tm_mday--;
    else if (strcasecmp(text, "today") != 0)
        return -1;
    return date_of(&day);
}

static int64_t read_date(const char *text, int64_t now)
{
    static const char *const formats[] = {"%F %T", "%FT%T", "%F %R", "%FT%R", "%F", "%T", "%R"};
    for (size_t i = 0; i < PIN_COUNT(formats); i++) {
        struct tm local = midnight(now);
        const char *end = strptime(text, formats[i], &local);
        if (!end || (*end && strcmp(end, "Z") != 0))
            continue;
        int day = local.tm_mday;
        int64_t date = *end ? MAX((int64_t)timegm(&local) * 1000, 0) : date_of(&local);
        return local.tm_mday == day ? date : -1; /* not February 30 */
    }
    return -1;
}

static int64_t read_epoch(const char *text)
{
    int64_t seconds = *text == '@' ? ctl_number(text + 1, INT64_MAX / 1000) : -1;
    return seconds < 0 ? -1 : seconds * 1000;
}

int since_parse(const char *text, int64_t now, int64_t *date)
{
    *date = 0;
    if (!text)
        return 0;
    int64_t readings[] = {read_ago(text, now), read_day(text, now), read_date(text, now),
                          read_epoch(text)};
    for (size_t i = 0; i < PIN_COUNT(readings); i++) {
        if ((*date = readings[i]) >= 0)
            return 0;
    }
    return ctl_usage("--since needs a time such as 12h, 7d, today, 08:00, 2026-03-01 or "
                     "'2026-03-01 08:00', not '%.60s'",
                     text);
}
