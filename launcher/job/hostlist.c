#include "launcher/job/hostlist.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/lines.h"
#include "launcher/util/value.h"

enum { NAME_SIZE = 256, LARGEST_IN_RANGE = 999999999, MAX_RANGES = 8 };

/* Expanding more would take seconds. */
enum { MAX_RANGED = 4 * JOB_MAX_HOSTS };

void host_names_clear(struct host_names *known)
{
    strings_clear(&known->names);
    json_object_put(known->numbers);
    *known = (struct host_names){0};
}

bool host_name_is_valid(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("-._@", name[length])))
        length++;
    /* A bare number is a misplaced count, though ssh would take it for an address. */
    return !name[length] && length < NAME_SIZE && strspn(name, "0123456789") < length &&
           !strstr(name, "@-");
}

int host_list_refuse_size(struct pin_error *err)
{
    return refuse(err, "name at most %d hosts, in at most %d entries, up to %d of them by ranges",
                  JOB_MAX_HOSTS, JOB_MAX_RANKS, MAX_RANGED);
}

int host_names_add(struct host_names *known, const char *name, size_t *host, struct pin_error *err)
{
    if (!host_name_is_valid(name))
        return refuse(
            err,
            "'%.60s' is not a host name; write at most %d letters, digits, dots and hyphens, "
            "starting with a letter or digit",
            name, NAME_SIZE - 1);
    char key[NAME_SIZE] = "";
    for (size_t i = 0; name[i]; i++)
        key[i] = (char)tolower((unsigned char)name[i]);
    known->numbers = known->numbers ?: must(json_object_new_object());
    json_object *number = pin_get(known->numbers, key);
    *host = number ? (size_t)json_object_get_int64(number) : known->names.count;
    if (number)
        return 0;
    if (*host == JOB_MAX_HOSTS)
        return host_list_refuse_size(err);
    strings_add(&known->names, name);
    pin_json_put(&known->numbers, key, pin_json_int(*host));
    must(known->numbers);
    return 0;
}

bool host_is_here(const char *name)
{
    char here[NAME_SIZE];
    pin_host_name(here, sizeof here);
    const char *rest = after_prefix(name, here) ?: after_prefix(name, "localhost");
    return (rest && (!*rest || *rest == '.')) || strcmp(name, "127.0.0.1") == 0;
}

void host_list_append(struct host_list *list, struct host_entry entry)
{
    list->entries = xgrow(list->entries, list->count, sizeof *list->entries);
    list->entries[list->count++] = entry;
}

void host_list_clear(struct host_list *list)
{
    free(list->entries);
    *list = (struct host_list){0};
}

/* How many names the pattern stands for, up to one too many; 0 if it is malformed. */
static size_t count_names(const char *pattern)
{
    size_t count = 1, nranges = 0;
    for (const char *at = pattern; (at = strchr(at, '['));) {
        size_t numbers = 0, first, last;
        do {
            at++;
            if (!scan_range(&at, LARGEST_IN_RANGE, &first, &last))
                return 0;
            numbers = MIN(numbers + last - first + 1, JOB_MAX_RANKS + 1);
        } while (*at == ',');
        if (*at != ']' || ++nranges > MAX_RANGES)
            return 0;
        count = MIN(count * numbers, JOB_MAX_RANKS + 1);
    }
    return count;
}

static int expand(struct host_list *list, struct host_names *known, const char *pattern,
                  struct host_entry counts, struct pin_error *err)
{
    const char *open = strchr(pattern, '['), *close = open ? strchr(open, ']') : NULL;
    if (!open || open - pattern >= NAME_SIZE) {
        if (host_names_add(known, pattern, &counts.host, err) < 0)
            return -1;
        host_list_append(list, counts);
        return 0;
    }
    for (const char *at = open; at != close;) {
        int digits = (int)strspn(++at, "0123456789");
        size_t first, last;
        scan_range(&at, LARGEST_IN_RANGE, &first, &last);
        for (size_t number = first; number <= last; number++) {
            char *name =
                xformat("%.*s%0*zu%s", (int)(open - pattern), pattern, digits, number, close + 1);
            int result = expand(list, known, name, counts, err);
            free(name);
            if (result < 0)
                return -1;
        }
    }
    return 0;
}

int host_list_add(struct host_list *list, struct host_names *known, const char *pattern,
                  struct host_entry counts, struct pin_error *err)
{
    size_t count = count_names(pattern);
    if (count == 0)
        return refuse(err,
                      "'%.60s' has a malformed range; write it as in n[01-04,07], with up to "
                      "%d in a name",
                      pattern, MAX_RANGES);
    known->nranged += strchr(pattern, '[') ? count : 0;
    if (list->count + count > JOB_MAX_RANKS || known->nranged > MAX_RANGED)
        return host_list_refuse_size(err);
    return expand(list, known, pattern, counts, err);
}

static int read_slots(const char *text, size_t *slots, struct pin_error *err)
{
    if (read_count(text, JOB_MAX_RANKS, slots, err) < 0)
        return refuse(err, "'%.60s' is not a number of slots; %s", text, err->text);
    return 0;
}

/* Such as mlx4_0, or mthca0:1 with its port. */
static bool is_adapter(const char *text)
{
    size_t length = strcspn(text, ":");
    return length > 2 && isalpha((unsigned char)*text) &&
           isdigit((unsigned char)text[length - 1]) && is_variable_name(text, length);
}

/* Reads what follows the name in "a:4" or "a:4:mlx4_0", and cuts it off. */
static int cut_count(char *word, struct host_entry *entry, struct pin_error *err)
{
    char *rest = word;
    strsep(&rest, ":");
    if (!rest || is_adapter(rest))
        return 0;
    if (read_slots(strsep(&rest, ":"), &entry->slots, err) < 0)
        return -1;
    if (rest && !is_adapter(rest) && !after_prefix(rest, "ifhn="))
        return refuse(err, "'%.60s' follows the count; write HOST:SLOTS", rest);
    return 0;
}

int host_list_read(struct host_list *list, struct host_names *known, const char *text,
                   struct pin_error *err)
{
    size_t before = list->count;
    int result = 0;
    while (*text && result == 0) {
        size_t length = 0;
        for (bool in_range = false; text[length] && (in_range || text[length] != ','); length++)
            in_range = text[length] == '[' || (in_range && text[length] != ']');
        char *copy = must(strndup(text, length)), *word = trim(copy);
        struct host_entry entry = {0};
        /* Lists made with tr end in a comma. */
        if (*word &&
            (cut_count(word, &entry, err) < 0 || host_list_add(list, known, word, entry, err) < 0))
            result = -1;
        free(copy);
        text += length + (text[length] == ',');
    }
    if (result == 0 && list->count == before)
        return refuse(err, "name at least one host, as in a,b:4");
    return result;
}

/* Removes the spaces in "a : 4" and "slots = 4". */
static void remove_spaces(char *line)
{
    char *out = line;
    for (const char *at = line; *at; at++) {
        size_t spaces = strspn(at, " \t");
        bool touches =
            spaces && ((at[spaces] && strchr(":=", at[spaces])) || strchr(":=", out[-1]));
        if (spaces)
            at += spaces - 1;
        if (!touches)
            *out++ = *at;
    }
    *out = '\0';
}

/* What a line of a host file says after the name. */
struct host_line {
    struct host_entry entry;
    const char *user;
    bool unused;
};

static int read_field(char *field, struct host_line *line, struct pin_error *err)
{
    struct host_entry *entry = &line->entry;
    char *value = field;
    strsep(&value, "=");
    if (!value)
        return refuse(err,
                      "'%.60s' follows the host; write one host a line, as HOST, HOST:4 or "
                      "HOST slots=4",
                      field);
    if (is_one_of(field, "slots cpu count")) {
        line->unused = strcmp(value, "0") == 0;
        return line->unused ? 0 : read_slots(value, &entry->slots, err);
    }
    if (is_one_of(field, "max_slots max-slots"))
        return read_slots(value, &entry->max_slots, err);
    if (is_one_of(field, "user username")) {
        line->user = value;
        return 0;
    }
    if (is_one_of(field, "port"))
        return refuse(err, "port= is not supported; set it for the host in ~/.ssh/config");
    if (is_one_of(field, "binding"))
        return refuse(err, "binding= is not supported; use -bind-to, or a rank file");
    return is_one_of(field, "ifhn") ? 0 : refuse_word(field, "slots max_slots user ifhn", err);
}

struct host_file {
    struct host_list *list;
    struct host_names *known;
};

static int read_entry(void *context, char *line, size_t number, struct pin_error *err)
{
    const struct host_file *file = context;
    struct host_line fields = {0};
    struct host_entry *entry = &fields.entry;
    (void)number;
    char *rest = without_comment(line);
    remove_spaces(rest);
    char *name = strsep(&rest, " \t");
    if (cut_count(name, entry, err) < 0)
        return -1;
    while (rest) {
        if (read_field(strsep(&rest, " \t"), &fields, err) < 0)
            return -1;
    }
    if (entry->max_slots && entry->slots > entry->max_slots)
        return refuse(err, "%zu slots are more than max_slots=%zu; raise that, or lower them",
                      entry->slots, entry->max_slots);
    if (!strchr(name, '[') && strpbrk(name, ",;"))
        return refuse(err, "'%.60s' is not a host name; write one host a line, as HOST or HOST:4",
                      name);
    entry->slots = entry->slots ?: entry->max_slots;
    char *login = fields.user && !host_is_here(name) ? xformat("%s@%s", fields.user, name) : NULL;
    int result =
        fields.unused ? 0 : host_list_add(file->list, file->known, login ?: name, *entry, err);
    free(login);
    return result;
}

int host_list_read_any(struct host_list *list, struct host_names *known, const char *path,
                       struct pin_error *err)
{
    return lines_read(path, read_entry, &(struct host_file){list, known}, err);
}

int host_list_read_file(struct host_list *list, struct host_names *known, const char *path,
                        struct pin_error *err)
{
    size_t before = list->count;
    if (host_list_read_any(list, known, path, err) < 0)
        return -1;
    if (list->count == before)
        return refuse(err, "%.200s names no host with a slot; write one a line", path);
    return 0;
}
