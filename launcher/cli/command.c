#include "launcher/cli/command.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/cli/options.h"
#include "launcher/util/lines.h"

enum { MAX_WORDS = 16 * JOB_MAX_SEGMENTS }; /* in a configuration file */

/* Common options are applied to every segment, and each variable is looked for among the others. */
enum { MAX_OPTIONS = 4096, MAX_APPLIED = 16 * JOB_MAX_SEGMENTS };

struct reader {
    struct command *command;
    const struct parser *p;
    char *const *at;                /* the next word */
    struct command_segment current; /* being read */
    const char *file;               /* being read, or NULL */
    size_t line;
    bool continued;    /* the last line of the file ended in a backslash */
    size_t first_word; /* of the file's current line, in command->texts */
};

static void add_option(struct given_options *options, struct given_option given)
{
    options->items = xgrow(options->items, options->count, sizeof *options->items);
    options->items[options->count++] = given;
}

static void add_implied(struct reader *reader, const char *spelling, const char *value)
{
    add_option(&reader->current.options,
               (struct given_option){option_find(spelling), spelling, value, NULL, reader->file,
                                     reader->line});
}

static bool is_colon(const char *word)
{
    return strcmp(word, ":") == 0;
}

static bool is_assignment(const char *word)
{
    size_t length = strcspn(word, "=");
    return word[length] && is_variable_name(word, length);
}

static const char *next_word(struct reader *reader)
{
    return *reader->at ? *reader->at++ : NULL;
}

static int read_operands(struct reader *reader, struct given_option *given)
{
    const struct option *option = given->option;
    const char *equals = strchr(given->spelling, '=');
    int length = (int)strcspn(given->spelling, "=");
    if (!option->operands) {
        given->value = option->preset;
        return equals ? refuse(reader->p->err, "%.*s takes no value", length, given->spelling) : 0;
    }
    if (after_prefix(option->operands, "[=")) {
        given->value = equals ? equals + 1 : NULL;
        return 0;
    }
    given->value = equals ? equals + 1 : next_word(reader);
    bool has_both =
        given->value && option->special == TAKES_ASSIGNMENT && strchr(given->value, '=');
    bool takes_two = strchr(option->operands, ' ') && !has_both;
    if (takes_two)
        given->second = next_word(reader);
    if (!given->value || (takes_two && !given->second))
        return refuse(reader->p->err, "%.*s needs a value: write %.*s %s", length, given->spelling,
                      length, given->spelling, option->operands);
    return 0;
}

static bool is_turned_off(struct reader *reader, struct given_option *given)
{
    return given->option->operands && read_operands(reader, given) == 0 && given->value &&
           (is_off(given->value) || is_one_of(given->value, "auto"));
}

static int read_option(struct reader *reader)
{
    struct pin_error *err = reader->p->err;
    struct given_option given = {
        .spelling = *reader->at++, .file = reader->file, .line = reader->line};
    given.option = option_find(given.spelling);
    if (!given.option && reader->p->is_link)
        given.option = option_find_abbreviated(given.spelling);
    if (!given.option)
        return option_refuse_unknown(given.spelling, err);
    enum special special = given.option->special;
    if (given.option->refusal && is_turned_off(reader, &given))
        return 0;
    if (given.option->refusal)
        return refuse(err, "%.80s is not supported; %s", given.spelling, given.option->refusal);
    if (reader->line && special >= SHOWS_HELP)
        return refuse(err, "%.80s belongs on the command line", given.spelling);
    if (special == SHOWS_HELP || special == SHOWS_VERSION) {
        (special == SHOWS_HELP ? print_help : print_version)(reader->p->name);
        return 1;
    }
    if (read_operands(reader, &given) < 0)
        return -1;
    if (special == READS_SEGMENTS)
        reader->command->file = given.value;
    if (special == READS_SEGMENTS || (special == DROPS_DEFAULTS && !reader->line))
        reader->command->drops_defaults = true;
    add_option(&reader->current.options, given);
    return 0;
}

/* Searches `path`, PATH and then `directory`, where the ranks start. The caller frees the result.
 */
static char *find_program(const char *name, const char *path, const char *directory,
                          const struct parser *p)
{
    const char *usual = env_get(&p->layers[LAYER_INHERITED], "PATH") ?: "";
    char *all = xformat("%s:%s:.", path ?: usual, path ? usual : "");
    struct strings folders = split(strchr(name, '/') ? "." : all, ":");
    char *file = NULL;
    for (size_t i = 0; i < folders.count && !file; i++) {
        const char *folder = folders.items[i];
        struct stat status;
        if (*name == '/')
            file = xstrdup(name);
        else
            file = xformat("%s/%s/%s", *folder == '/' ? "" : directory, folder, name);
        if (stat(file, &status) < 0 || !S_ISREG(status.st_mode) || access(file, X_OK) < 0)
            replace_text(&file, NULL);
    }
    strings_clear(&folders);
    free(all);
    return file;
}

static bool is_program(const char *name, const char *path, const struct parser *p)
{
    char *file = find_program(name, path, ".", p);
    bool found = file;
    free(file);
    return found;
}

static const struct given_option *find_last(const struct given_options *options,
                                            const struct option *option)
{
    for (size_t i = options->count; i-- > 0;) {
        if (options->items[i].option == option)
            return &options->items[i];
    }
    return NULL;
}

/* How many of the next words are mpirun_rsh's hosts, as in "-np 2 a b ./program". */
static size_t count_bare_hosts(const struct reader *reader)
{
    const char *path = ".";
    size_t ranks = 0;
    for (size_t i = 0; i < reader->current.options.count; i++) {
        const struct given_option *given = &reader->current.options.items[i];
        if (given->option->scope == FOR_HOSTS)
            return 0;
        if (after_prefix(given->spelling + strspn(given->spelling, "-"), "np") &&
            given->option == option_find("-np") &&
            read_count(given->value, JOB_MAX_RANKS, &ranks, NULL) < 0)
            return 0;
        if (given->option == option_find("-path"))
            path = given->value;
    }
    char *const *word = reader->at;
    for (size_t i = 0; i < ranks; i++, word++) {
        if (!*word || !host_name_is_valid(*word))
            return 0;
    }
    while (*word && is_assignment(*word))
        word++;
    if (!ranks || !*word || is_colon(*word))
        return 0;
    bool starts_with_host = !is_program(*reader->at, path, reader->p);
    /* Under that name hosts are expected: one may be called "node", or the program be missing. */
    if (strcmp(reader->p->name, "mpirun_rsh") == 0)
        return starts_with_host || is_program(*word, path, reader->p) ? ranks : 0;
    return starts_with_host && is_program(*word, path, reader->p) ? ranks : 0;
}

/* Reads up to the next colon, or the end. After `--no-wireup --`, colons are the launcher's own. */
static int read_segment(struct reader *reader)
{
    bool keeps_colons = false;
    while (*reader->at && !is_colon(*reader->at)) {
        const char *word = *reader->at;
        if (strcmp(word, "--") == 0) {
            keeps_colons = find_last(&reader->current.options, option_find("--no-wireup"));
            reader->at++;
            break;
        }
        if (after_prefix(word, "\u2013") || after_prefix(word, "\u2014") ||
            after_prefix(word, "\u2212"))
            return refuse(reader->p->err,
                          "%.80s starts with a typographic dash; retype it with '-'", word);
        if (word[0] == '-' && word[1]) {
            int result = read_option(reader);
            if (result != 0)
                return result;
        } else if (is_assignment(word)) {
            add_implied(reader, "-genv", *reader->at++);
        } else {
            size_t hosts = count_bare_hosts(reader);
            if (!hosts)
                break;
            while (hosts--)
                add_implied(reader, "-host", *reader->at++);
        }
    }
    while (*reader->at && (keeps_colons || !is_colon(*reader->at)))
        strings_add(&reader->current.argv, *reader->at++);
    return 0;
}

static void segment_clear(struct command_segment *segment)
{
    free(segment->options.items);
    strings_clear(&segment->argv);
}

static int close_segment(struct reader *reader)
{
    struct command *command = reader->command;
    if (command->nsegments == JOB_MAX_SEGMENTS)
        return refuse(reader->p->err, "give at most %d segments", JOB_MAX_SEGMENTS);
    command->segments = xgrow(command->segments, command->nsegments, sizeof *command->segments);
    command->segments[command->nsegments++] = reader->current;
    reader->current = (struct command_segment){0};
    return 0;
}

/* Closes each segment that has a program. In a file, options may also come before a colon, as in
 * mpirun_rsh's "-n 4 : program". Options with no program after them are left open. */
static int read_segments(struct reader *reader)
{
    for (;; reader->at++) {
        int result = read_segment(reader);
        if (result != 0)
            return result;
        if (reader->current.argv.count && close_segment(reader) < 0)
            return -1;
        if (!*reader->at)
            return 0;
        if (!reader->line && (reader->current.options.count || !reader->command->nsegments))
            return refuse(reader->p->err, "segment %zu has no program before its ':'",
                          reader->command->nsegments + 1);
    }
}

static void make_common(struct reader *reader)
{
    for (size_t i = 0; i < reader->current.options.count; i++)
        add_option(&reader->command->common, reader->current.options.items[i]);
    free(reader->current.options.items);
    reader->current.options = (struct given_options){0};
}

/* Adds a line's words, which quotes may group, to `words`. */
static int split_line(char *line, struct strings *words, bool *continued, struct pin_error *err)
{
    *continued = false;
    for (char *at = line; *at && *at != '#'; at += strspn(at, " \t")) {
        char *word = at, *end = at, quote = 0;
        for (; *at && (quote || !isblank((unsigned char)*at)); at++) {
            if (*at == quote)
                quote = 0;
            else if (!quote && strchr("\"'", *at))
                quote = *at;
            else
                *end++ = *at;
        }
        if (quote)
            return refuse(err, "a %c is not closed; close it on the same line", quote);
        *continued = !*at && at[-1] == '\\';
        at += *at != '\0';
        *(end - *continued) = '\0';
        if (*word || !*continued)
            strings_add(words, word);
        if (words->count > MAX_WORDS)
            return refuse(err,
                          "the file has more than %d words, the most that pinrun reads; put "
                          "long lists of arguments into files of their own",
                          MAX_WORDS);
    }
    return 0;
}

static int finish_line(struct reader *reader)
{
    const struct strings *texts = &reader->command->texts;
    if (reader->first_word == texts->count)
        return 0;
    reader->at = &texts->items[reader->first_word];
    reader->first_word = texts->count;
    if (read_segments(reader) < 0)
        return -1;
    const struct given_options *left = &reader->current.options;
    if (left->count && (reader->command->nsegments || find_last(left, option_find("-n"))))
        return refuse(reader->p->err, "the line has no program; add one, or end it with \\");
    make_common(reader);
    return 0;
}

static int read_line(void *context, char *line, size_t number, struct pin_error *err)
{
    struct reader *reader = context;
    if (!reader->continued)
        reader->line = number;
    if (split_line(line, &reader->command->texts, &reader->continued, err) < 0)
        return -1;
    return reader->continued ? 0 : finish_line(reader);
}

static int read_file(struct reader *reader, const char *path)
{
    struct pin_error *err = reader->p->err;
    reader->file = path;
    reader->first_word = reader->command->texts.count;
    if (lines_read(path, read_line, reader, err) < 0)
        return -1;
    if (finish_line(reader) < 0)
        return refuse(err, "%.200s:%zu: %s", path, reader->line, err->text);
    return 0;
}

static int read_config_file(struct reader *reader)
{
    const struct command *command = reader->command;
    struct pin_error *err = reader->p->err;
    if (command->nsegments)
        return refuse(err, "the programs come from %.200s; give none on the command line",
                      command->file);
    make_common(reader);
    if (read_file(reader, command->file) < 0)
        return -1;
    if (!command->nsegments)
        return refuse(err, "%.200s names no program; write a segment a line, as in: -n 2 ./program",
                      command->file);
    return 0;
}

static int count_options(const struct command *command, struct pin_error *err)
{
    for (size_t i = 0, total = 0; i < command->nsegments; i++) {
        size_t count = command->common.count + command->segments[i].options.count;
        if (count > MAX_OPTIONS || (total += count) > MAX_APPLIED)
            return refuse(err,
                          "give a segment at most %d options, and all segments %d, counting common "
                          "ones for each; export variables instead of passing them one by one",
                          MAX_OPTIONS, MAX_APPLIED);
    }
    return 0;
}

static int read_words(struct command *command, const struct parser *p, char *const words[])
{
    struct reader reader = {.command = command, .p = p, .at = words};
    int result = read_segments(&reader);
    if (result == 0 && command->file)
        result = read_config_file(&reader);
    else if (result == 0 && (reader.current.options.count || !command->nsegments))
        result = close_segment(&reader);
    segment_clear(&reader.current);
    return result ?: count_options(command, p->err);
}

int command_read(struct command *command, const struct parser *p, char *const words[])
{
    *command = (struct command){0};
    return read_words(command, p, words);
}

/* Hydra takes options for every launch from the first of these files that exists. */
static char *find_defaults(const struct parser *p)
{
    static const char *const names[] = {".mpiexec.hydra.conf", ".mpiexec.conf"};
    const struct strings *env = &p->layers[LAYER_INHERITED];
    const char *named = env_get(env, "HYDRA_CONFIG_FILE");
    if (named && p->variables_of & HYDRA && access(named, R_OK) == 0)
        return xstrdup(named);
    for (size_t i = 0; i < PIN_COUNT(names) && p->files_of & HYDRA; i++) {
        char *path = xformat("%s/%s", env_get(env, "HOME") ?: "", names[i]);
        if (access(path, R_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

int command_add_defaults(struct command *command, const struct parser *p, char *const words[])
{
    char *path = p->in_rank || command->drops_defaults ? NULL : find_defaults(p);
    if (!path)
        return 0;
    command_clear(command);
    *command = (struct command){.defaults = path};
    struct reader reader = {.command = command, .p = p};
    int result = read_file(&reader, path);
    segment_clear(&reader.current);
    return result ?: read_words(command, p, words);
}

const struct given_option *command_option(const struct command *command, size_t segment,
                                          const char *name)
{
    const struct option *option = option_find(name);
    return find_last(&command->segments[segment].options, option)
               ?: find_last(&command->common, option);
}

bool command_has(const struct command *command, const char *name)
{
    bool found = false;
    for (size_t i = 0; i < command->nsegments && !found; i++)
        found = command_option(command, i, name);
    return found;
}

const char *command_bare_option(const struct command *command)
{
    const struct command_segment *first = command->segments;
    if (first->options.count == 0 || first->argv.count < 2)
        return NULL;
    const struct given_option *last = &first->options.items[first->options.count - 1];
    bool is_optional = after_prefix(last->option->operands ?: "", "[=");
    return is_optional && !last->value ? last->spelling : NULL;
}

char *command_program(const struct command *command, size_t segment, const struct parser *p)
{
    const struct strings *argv = &command->segments[segment].argv;
    const struct given_option *path =
        command_option(command, segment, "-path") ?: command_option(command, 0, "-gpath");
    const struct given_option *wdir =
        command_option(command, segment, "-wdir") ?: command_option(command, 0, "-gwdir");
    if (!argv->count)
        return NULL;
    return find_program(argv->items[0], path ? path->value : NULL, wdir ? wdir->value : ".", p);
}

void command_clear(struct command *command)
{
    for (size_t i = 0; i < command->nsegments; i++)
        segment_clear(&command->segments[i]);
    free(command->segments);
    free(command->common.items);
    free(command->defaults);
    strings_clear(&command->texts);
}

int command_apply(const struct given_options *options, unsigned scopes, bool early,
                  struct parser *p)
{
    for (size_t i = 0; i < options->count; i++) {
        const struct given_option *given = &options->items[i];
        const struct option *option = given->option;
        if (!(scopes & SCOPE(option->scope)) || option->early != early)
            continue;
        if (option->flag)
            *((bool *)p->job + option->flag) = true;
        if (option->defines)
            env_set(&p->layers[LAYER_GMCA], option->defines, "%s", given->value);
        p->typed = true;
        p->from_file = given->file && given->file == p->defaults_file;
        p->second = given->second;
        if (!option->set || option->set(p, given->value) == 0)
            continue;
        pin_fail(p->err, PIN_INVALID, "%.*s '%.80s': %s", (int)strcspn(given->spelling, "="),
                 given->spelling, given->value, p->err->text);
        if (given->line)
            pin_fail(p->err, PIN_INVALID, "%.200s:%zu: %s", given->file, given->line, p->err->text);
        return -1;
    }
    return 0;
}
