#include "launcher/cli/command.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/cli/tables.h"
#include "launcher/util/lines.h"

enum { MAX_WORDS = 16 * JOB_MAX_SEGMENTS }; /* in a configuration file */

/* Common options are applied to every segment, and each variable is looked for among the others. */
enum { MAX_OPTIONS = 4096, MAX_APPLIED = 16 * JOB_MAX_SEGMENTS };

struct reader {
    struct command *command;
    const struct parser *p;
    char *const *at;    /* the next word */
    struct clause open; /* being read */
    const char *file;   /* being read, or NULL */
    size_t line;
    bool continued;    /* the last line of the file ended in a backslash */
    size_t first_word; /* of the file's current line, in command->texts */
};

static void uses_add(struct uses *uses, struct use use)
{
    uses->items = xgrow(uses->items, uses->count, sizeof *uses->items);
    uses->items[uses->count++] = use;
}

static void add_implied(struct reader *reader, const char *spelling, const char *value)
{
    uses_add(&reader->open.uses, (struct use){option_find(spelling), spelling, value, NULL,
                                              reader->file, reader->line});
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

static int read_operands(struct reader *reader, struct use *use)
{
    const struct option *option = use->option;
    const char *equals = strchr(use->spelling, '=');
    int length = (int)strcspn(use->spelling, "=");
    if (!option->operands) {
        use->value = option->preset;
        return equals ? refuse(reader->p->err, "%.*s takes no value", length, use->spelling) : 0;
    }
    if (after_prefix(option->operands, "[=")) {
        use->value = equals ? equals + 1 : NULL;
        return 0;
    }
    use->value = equals ? equals + 1 : *reader->at ? *reader->at++ : NULL;
    bool takes_two = use->value && strchr(option->operands, ' ') &&
                     !(option->special == TAKES_ASSIGNMENT && strchr(use->value, '='));
    if (takes_two && *reader->at)
        use->second = *reader->at++;
    if (!use->value || (takes_two && !use->second))
        return refuse(reader->p->err, "%.*s needs a value: write %.*s %s", length, use->spelling,
                      length, use->spelling, option->operands);
    return 0;
}

static bool is_turned_off(struct reader *reader, struct use *use)
{
    return use->option->operands && read_operands(reader, use) == 0 && use->value &&
           (is_off(use->value) || is_one_of(use->value, "auto"));
}

static int read_option(struct reader *reader)
{
    struct pin_error *err = reader->p->err;
    struct use use = {.spelling = *reader->at++, .file = reader->file, .line = reader->line};
    use.option = option_find(use.spelling);
    if (!use.option)
        return option_refuse_unknown(use.spelling, err);
    enum special special = use.option->special;
    if (use.option->refusal)
        return is_turned_off(reader, &use)
                   ? 0
                   : refuse(err, "%.80s is not supported; %s", use.spelling, use.option->refusal);
    if (reader->line && special >= SHOWS_HELP)
        return refuse(err, "%.80s belongs on the command line", use.spelling);
    if (special == SHOWS_HELP || special == SHOWS_VERSION) {
        (special == SHOWS_HELP ? print_help : print_version)(reader->p->name);
        return 1;
    }
    if (read_operands(reader, &use) < 0)
        return -1;
    if (special == READS_SEGMENTS)
        reader->command->file = use.value;
    if (special == READS_SEGMENTS || (special == DROPS_DEFAULTS && !reader->line))
        reader->command->common.count = 0;
    uses_add(&reader->open.uses, use);
    return 0;
}

static bool is_executable(const char *folder, const char *name)
{
    char *path = xformat("%s%s", *name == '/' ? "" : folder, name);
    struct stat status;
    bool found = stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
    free(path);
    return found;
}

static bool is_program(const char *name, const char *path, const struct parser *p)
{
    char *all = xformat("%s:%s:.", path, env_get(&p->layers[LAYER_INHERITED], "PATH") ?: "");
    struct strings folders = split(strchr(name, '/') ? "." : all, ":");
    bool found = false;
    for (size_t i = 0; i < folders.count && !found; i++) {
        char *folder = xformat("%s/", *folders.items[i] ? folders.items[i] : ".");
        found = is_executable(folder, name);
        free(folder);
    }
    strings_clear(&folders);
    free(all);
    return found;
}

/* How many of the next words are mpirun_rsh's hosts, as in "-np 2 a b ./program". */
static size_t count_bare_hosts(const struct reader *reader)
{
    const char *path = ".";
    size_t ranks = 0;
    for (size_t i = 0; i < reader->open.uses.count; i++) {
        const struct use *use = &reader->open.uses.items[i];
        if (use->option->scope == FOR_HOSTS)
            return 0;
        if (after_prefix(use->spelling + strspn(use->spelling, "-"), "np") &&
            use->option == option_find("-np") &&
            read_count(use->value, JOB_MAX_RANKS, &ranks, NULL) < 0)
            return 0;
        if (use->option == option_find("-path"))
            path = use->value;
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

static bool runs_a_launcher(const struct clause *clause)
{
    for (size_t i = 0; i < clause->uses.count; i++) {
        if (clause->uses.items[i].option->flag == JOB_FLAG(no_wireup))
            return true;
    }
    return false;
}

/* Reads up to the next colon, or the end. After `--no-wireup --`, colons are the launcher's own. */
static int read_clause(struct reader *reader)
{
    bool keeps_colons = false;
    while (*reader->at && !is_colon(*reader->at)) {
        const char *word = *reader->at;
        if (strcmp(word, "--") == 0) {
            keeps_colons = runs_a_launcher(&reader->open);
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
        strings_add(&reader->open.argv, *reader->at++);
    return 0;
}

static void clause_clear(struct clause *clause)
{
    free(clause->uses.items);
    strings_clear(&clause->argv);
}

static int close_clause(struct reader *reader)
{
    struct command *command = reader->command;
    if (command->nclauses == JOB_MAX_SEGMENTS)
        return refuse(reader->p->err, "give at most %d segments", JOB_MAX_SEGMENTS);
    command->clauses = xgrow(command->clauses, command->nclauses, sizeof *command->clauses);
    command->clauses[command->nclauses++] = reader->open;
    reader->open = (struct clause){0};
    return 0;
}

/* Closes each clause that has a program. In a file, options may also stand before a colon, as in
 * mpirun_rsh's "-n 4 : program". Options with no program after them are left open. */
static int read_clauses(struct reader *reader)
{
    for (;; reader->at++) {
        int result = read_clause(reader);
        if (result != 0)
            return result;
        if (reader->open.argv.count && close_clause(reader) < 0)
            return -1;
        if (!*reader->at)
            return 0;
        if (!reader->line && (reader->open.uses.count || !reader->command->nclauses))
            return refuse(reader->p->err, "segment %zu has no program before its ':'",
                          reader->command->nclauses + 1);
    }
}

static void make_common(struct reader *reader)
{
    for (size_t i = 0; i < reader->open.uses.count; i++)
        uses_add(&reader->command->common, reader->open.uses.items[i]);
    free(reader->open.uses.items);
    reader->open.uses = (struct uses){0};
}

/* Adds a line's words, which quotes may group, to `words`. */
static int split_line(char *line, struct strings *words, bool *continued, struct pin_error *err)
{
    *continued = false;
    for (char *at = line; *at && *at != '#'; at += strspn(at, " \t")) {
        char *word = at, *end = at, quote = 0;
        for (; *at && (quote || !isblank((unsigned char)*at)); at++) {
            if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = (char)(quote ? 0 : *at);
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
    if (read_clauses(reader) < 0)
        return -1;
    for (size_t i = 0; i < reader->open.uses.count; i++) {
        if (reader->command->nclauses || reader->open.uses.items[i].option == option_find("-n"))
            return refuse(reader->p->err, "the line has no program; add one, or end it with \\");
    }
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

static int read_segments(struct reader *reader)
{
    const struct command *command = reader->command;
    struct pin_error *err = reader->p->err;
    if (command->nclauses)
        return refuse(err, "the programs come from %.200s; give none on the command line",
                      command->file);
    make_common(reader);
    if (read_file(reader, command->file) < 0)
        return -1;
    if (!command->nclauses)
        return refuse(err, "%.200s names no program; write a segment a line, as in: -n 2 ./program",
                      command->file);
    return 0;
}

/* Hydra takes options for every launch from the first of these files that exists. */
static int read_defaults(struct command *command, const struct parser *p)
{
    const struct strings *env = &p->layers[LAYER_INHERITED];
    const char *home = env_get(env, "HOME") ?: "";
    const char *const paths[][2] = {{env_get(env, "HYDRA_CONFIG_FILE") ?: "", ""},
                                    {home, "/.mpiexec.hydra.conf"},
                                    {home, "/.mpiexec.conf"}};
    for (size_t i = 0; i < PIN_COUNT(paths) && !p->in_rank; i++) {
        free(command->defaults);
        command->defaults = xformat("%s%s", paths[i][0], paths[i][1]);
        if (access(command->defaults, R_OK) < 0)
            continue;
        struct reader reader = {.command = command, .p = p};
        int result = read_file(&reader, command->defaults);
        clause_clear(&reader.open);
        return result;
    }
    return 0;
}

static int count_options(const struct command *command, struct pin_error *err)
{
    for (size_t i = 0, total = 0; i < command->nclauses; i++) {
        size_t count = command->common.count + command->clauses[i].uses.count;
        if (count > MAX_OPTIONS || (total += count) > MAX_APPLIED)
            return refuse(err,
                          "give a segment at most %d options, and all segments %d, counting common "
                          "ones for each; export variables instead of passing them one by one",
                          MAX_OPTIONS, MAX_APPLIED);
    }
    return 0;
}

int command_read(struct command *command, const struct parser *p, char *const words[])
{
    struct reader reader = {.command = command, .p = p, .at = words};
    *command = (struct command){0};
    int result = read_defaults(command, p) ?: read_clauses(&reader);
    if (result == 0 && command->file)
        result = read_segments(&reader);
    else if (result == 0 && (reader.open.uses.count || !command->nclauses))
        result = close_clause(&reader);
    clause_clear(&reader.open);
    return result ?: count_options(command, p->err);
}

void command_clear(struct command *command)
{
    for (size_t i = 0; i < command->nclauses; i++)
        clause_clear(&command->clauses[i]);
    free(command->clauses);
    free(command->common.items);
    free(command->defaults);
    strings_clear(&command->texts);
}

int command_apply(const struct uses *uses, unsigned scopes, bool early, struct parser *p)
{
    for (size_t i = 0; i < uses->count; i++) {
        const struct use *use = &uses->items[i];
        const struct option *option = use->option;
        if (!(scopes & SCOPE(option->scope)) || option->early != early)
            continue;
        if (option->flag)
            *((bool *)p->job + option->flag) = true;
        if (option->defines)
            env_set(&p->layers[LAYER_GMCA], option->defines, "%s", use->value);
        p->typed = true;
        p->second = use->second;
        if (!option->set || option->set(p, use->value) == 0)
            continue;
        pin_fail(p->err, PIN_INVALID, "%.*s '%.80s': %s", (int)strcspn(use->spelling, "="),
                 use->spelling, use->value, p->err->text);
        return use->line ? refuse(p->err, "%.200s:%zu: %s", use->file, use->line, p->err->text)
                         : -1;
    }
    return 0;
}
