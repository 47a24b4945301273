/* Finds where a hook calls pinctl. Sites call Pin's hooks from scripts of their own, so this
 * follows the scripts that one names, through plain variables, patterns and run-parts. It reads
 * words, and knows nothing of a shell's conditions. */
#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "pinctl/hooks/check.h"

#define BETWEEN_WORDS " \t\r;&|()<>`"
#define INSTALLED_HOOKS "/libexec/pin/hooks/"

enum { MOST_DEPTH = 3, MOST_WORDS = 64 };

struct search {
    struct check *check;
    const struct hook_script *wanted;
    json_object *variables;
    struct hook_call *call;
};

/* How a script was come to. The batch system's own has depth 0. */
struct reference {
    int depth;
    bool is_sourced;
};

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

/* Without its quotes, and with $NAME and ${NAME} replaced. */
static struct check_text expand(const struct search *search, const char *word)
{
    struct check_text done = {""};
    for (size_t length; *word; word += length) {
        if (*word == '$') {
            bool braced = word[1] == '{';
            struct check_text name =
                check_format("%.*s", (int)name_length(word + 1 + braced), word + 1 + braced);
            length = 1 + braced + strlen(name.text);
            length += braced && word[length] == '}';
            done =
                check_format("%s%s", done.text, pin_get_text(search->variables, name.text, NULL));
        } else if ((length = strspn(word, "\"'")) == 0) {
            length = strcspn(word, "$\"'");
            done = check_format("%s%.*s", done.text, (int)length, word);
        }
    }
    return done;
}

/* Splits the line in place, up to its comment. Returns the number of words. */
static size_t split_line(char *line, char *words[MOST_WORDS])
{
    size_t count = 0;
    for (char *at = line; *(at += strspn(at, BETWEEN_WORDS)) && *at != '#' && count < MOST_WORDS;) {
        words[count++] = at;
        for (char quote = 0; *at && (quote || !strchr(BETWEEN_WORDS, *at)); at++) {
            if (*at == quote)
                quote = 0;
            else if (!quote && strchr("\"'", *at))
                quote = *at;
        }
        if (*at)
            *at++ = '\0';
    }
    return count;
}

static void assign(struct search *search, const char *name, const char *value)
{
    pin_json_put(&search->variables, name, pin_json_text(value));
}

/* Pin's own hooks, where they were installed, take the prefix from their path. */
static void read_assignment(struct search *search, const char *script, char *word)
{
    char *equals = word + name_length(word);
    const char *hooks = strstr(script, INSTALLED_HOOKS);
    *equals = '\0';
    if (hooks && strcmp(word, "prefix") == 0)
        assign(search, word, check_format("%.*s", (int)(hooks - script), script).text);
    else
        assign(search, word, expand(search, equals + 1).text);
}

static bool read_call(struct search *search, char *words[], size_t count)
{
    if (count < 4 || strcmp(words[1], "hook") != 0 ||
        strcmp(words[2], search->wanted->system) != 0 ||
        strcmp(words[3], search->wanted->event) != 0)
        return false;
    struct hook_call *call = search->call;
    struct check_text program = expand(search, words[0]);
    snprintf(call->path, sizeof call->path, "%s", pin_get_text(search->variables, "PATH", NULL));
    if (strchr(program.text, '/') || !check_find_command(program.text, call->path, call->pinctl))
        snprintf(call->pinctl, sizeof call->pinctl, "%s", program.text);
    for (size_t i = 4; i < count; i++)
        call->passes_pid |= strncmp(words[i], "--pid", strlen("--pid")) == 0;
    return true;
}

static bool search_scripts(struct search *search, const char *pattern, struct reference reference);

static bool search_line(struct search *search, const char *script, char *line, int depth)
{
    char *words[MOST_WORDS];
    size_t count = split_line(line, words);
    bool names_folder = false;
    for (size_t i = 0; i < count; i++) {
        names_folder |= strcmp(basename(words[i]), "run-parts") == 0;
        if (name_length(words[i]) && words[i][name_length(words[i])] == '=') {
            read_assignment(search, script, words[i]);
            continue;
        }
        if (read_call(search, words + i, count - i))
            return true;
        struct check_text word = expand(search, words[i]);
        struct check_text pattern = check_format("%s%s", word.text, names_folder ? "/*" : "");
        bool is_sourced = i && (!strcmp(words[i - 1], ".") || !strcmp(words[i - 1], "source"));
        if (*word.text == '/' && depth < MOST_DEPTH &&
            search_scripts(search, pattern.text, (struct reference){depth + 1, is_sourced}))
            return true;
    }
    return false;
}

/* Hooks also name logs, and users' files such as those in /tmp. The program that a script calls
 * gets run as root, so only the scripts of root and of Pin's installer count. */
static char *read_sites_script(const char *path, bool is_sourced)
{
    int fd = open(path, O_PATH | O_CLOEXEC); /* so that no link changes between test and use */
    struct stat file, own;
    bool is_sites = fd >= 0 && fstat(fd, &file) == 0 && stat("/proc/self/exe", &own) == 0 &&
                    (file.st_uid == 0 || file.st_uid == own.st_uid) && !(file.st_mode & S_IWOTH);
    char *text = is_sites ? check_read(check_format("/proc/self/fd/%d", fd).text) : NULL;
    pin_close(&fd);
    if (!text || is_sourced || strncmp(text, "#!", 2) == 0)
        return text;
    free(text);
    return NULL;
}

static void note_found(struct search *search, const char *script, struct reference reference)
{
    struct hook_call *call = search->call;
    check_note_file(search->check, script);
    if (reference.depth == 0)
        snprintf(call->hook, sizeof call->hook, "%s", script);
    if (!*call->caller && !reference.is_sourced)
        snprintf(call->caller, sizeof call->caller, "%s", script);
}

static bool search_script(struct search *search, const char *script, struct reference reference)
{
    char *text =
        reference.depth ? read_sites_script(script, reference.is_sourced) : check_read(script);
    char *rest = text;
    bool found = false;
    for (char *line; !found && (line = strsep(&rest, "\n"));)
        found = search_line(search, script, line, reference.depth);
    free(text);
    if (found)
        note_found(search, script, reference);
    return found;
}

static bool search_scripts(struct search *search, const char *pattern, struct reference reference)
{
    glob_t scripts = {0};
    bool found = false;
    glob(pattern, 0, NULL, &scripts);
    for (size_t i = 0; i < scripts.gl_pathc && !found; i++)
        found = search_script(search, scripts.gl_pathv[i], reference);
    globfree(&scripts);
    return found;
}

bool check_find_call(struct check *check, const char *pattern, const struct hook_script *wanted,
                     struct hook_call *call)
{
    struct search search = {check, wanted, PIN_OBJECT({"PATH", pin_json_text(wanted->path)}), call};
    *call = (struct hook_call){0};
    bool found = search_scripts(&search, pattern, (struct reference){0});
    json_object_put(search.variables);
    return found;
}

bool check_call_works(struct check *check, const struct hook_script *wanted,
                      const struct hook_call *call)
{
    if (!check_is_executable(check, call->hook, wanted->runs_as_user) ||
        !check_is_executable(check, call->caller, wanted->runs_as_user) ||
        !check_pinctl_runs(check, call->pinctl, wanted->runs_as_user))
        return false;
    if (wanted->needs_pid && !call->passes_pid) {
        check_fault(check, check_format("call it as %s does", check_shipped(wanted).text).text,
                    "%s calls pinctl without --pid, and so confines nothing", call->caller);
        return false;
    }
    check_ok(check, "the %s, %s, calls %s", wanted->name, call->hook, call->pinctl);
    return true;
}
