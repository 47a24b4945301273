#include "launcher/agent/wireup/wrapper.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/elf.h"
#include "launcher/util/value.h"

enum { MAX_BYTES = 64 << 10, MAX_FILES = 16, MAX_WORDS_TRIED = 64 };

#define SEPARATORS " \t\r;&|<>()[]{}'\"`,=\\"
#define MPI_LIBRARIES "lib?(p)mpi*"

#define CLOSERS "podman podman-hpc podman-remote docker sudo doas systemd-run"
#define SHELLS "sh bash dash ksh zsh csh tcsh source ."
/* Most of these close descriptors for a child, but they may also be the MPI program. */
#define INTERPRETERS "python perl ruby node java julia"
/* These pass the socket on, or change to a network or user that cannot reach the port. */
#define SOCKET_USERS "--preserve-fds unshare nsenter netns bwrap firejail setpriv runuser"
/* These do not run the words that follow them. */
#define MENTIONERS "echo printf print which type for read cd mkdir"

struct search {
    const char *directory;
    struct strings files; /* read, or still to be read */
    size_t words_tried;
    size_t own_networks; /* options that ask for another network than the host's */
    bool after_network_option, expects_script;
    bool closes, interprets, interpreter_runs_mpi, needs_socket;
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
}

/* is_one_of() ignores case, but "Docker" or "NODE" is no program. */
static bool is_listed(const char *word, const char *words)
{
    return !isupper((unsigned char)*word) && is_one_of(word, words);
}

static bool contains(const char *bytes, size_t length, const char *text)
{
    return memmem(bytes, length, text, strlen(text));
}

static bool has_closing_call(const char *bytes, size_t length)
{
    return contains(bytes, length, "closefrom") || contains(bytes, length, "close_range") ||
           contains(bytes, length, "closerange");
}

static bool is_interpreter(const char *name)
{
    return is_listed(name, INTERPRETERS) || matches("python[23]*", name) || matches("pypy*", name);
}

/* Data is not read: it may hold any word, a large file may be on tape, and a pipe would drain. */
static void add_if_program(struct search *search, const char *word)
{
    if (search->files.count == MAX_FILES || search->words_tried++ >= MAX_WORDS_TRIED)
        return;
    char *path = *word == '/' ? xstrdup(word) : xformat("%s/%s", search->directory, word);
    struct stat file;
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode)) {
        bool is_script = search->expects_script || fnmatch("*.@(py|sh)", word, FNM_EXTMATCH) == 0;
        bool is_small_script = is_script && file.st_size <= MAX_BYTES;
        if (is_small_script || file.st_mode & S_IXUSR)
            strings_add(&search->files, path);
        search->expects_script = false;
    }
    free(path);
}

static void search_word(struct search *search, const char *word)
{
    const char *name = basename(word);
    search->closes |= is_listed(name, CLOSERS);
    search->needs_socket |= is_listed(name, SOCKET_USERS);
    search->interprets |= is_interpreter(name) || matches("*.py", name);
    search->expects_script |= is_interpreter(name) || is_listed(name, SHELLS);
    if (search->after_network_option && strcmp(word, "host") == 0)
        search->own_networks--;
    search->after_network_option = is_listed(word, "--net --network");
    search->own_networks += search->after_network_option;
}

/* As in "node=a" or "${node}". */
static bool is_variable(const char *command, const char *word, size_t length)
{
    bool is_assigned = word[length] == '=' && *word != '-';
    return is_assigned || (word - command >= 2 && strncmp(word - 2, "${", 2) == 0);
}

/* A word that begins with `file_prefix` may name another program. */
static void search_command(struct search *search, const char *command, const char *file_prefix)
{
    bool is_first = true;
    for (const char *at = command; *(at += strspn(at, SEPARATORS));) {
        size_t length = strcspn(at, SEPARATORS);
        char word[PATH_MAX];
        snprintf(word, sizeof word, "%.*s", (int)length, at);
        if (is_first && (is_listed(word, MENTIONERS) || after_prefix(at, "command -v")))
            return;
        is_first &= is_listed(word, "if then else elif do while !");
        if (file_prefix && *word != '-' && after_prefix(word, file_prefix))
            add_if_program(search, word);
        if (!is_variable(command, at, length))
            search_word(search, word);
        at += length;
    }
}

/* The first of `marks` that is outside quotes, or the end of the line. */
static char *find_unquoted(char *line, const char *marks)
{
    for (; *line && !strchr(marks, *line); line++) {
        if (*line == '"' || *line == '\'')
            line = strchr(line + 1, *line) ?: line;
    }
    return line;
}

/* A #! line is no comment, and neither is "$#". */
static void cut_comment(char *line)
{
    char *mark = find_unquoted(line, "#");
    while (*mark && mark > line && !strchr(" \t;", mark[-1]))
        mark = find_unquoted(mark + 1, "#");
    if (!after_prefix(line, "#!"))
        *mark = '\0';
    if (after_prefix(line, "//"))
        *line = '\0';
}

/* ">&-" and "2>&-" close only standard streams. */
static bool closes_descriptors(const char *line)
{
    return matches("*[!012 \t][<>]&-*", line) || matches("*[! \t][012][<>]&-*", line) ||
           has_closing_call(line, strlen(line));
}

static void search_text(struct search *search, const char *text, const char *file_prefix)
{
    bool is_mpi_program = strstr(text, "mpi4py");
    search->needs_socket |= strstr(text, "PMI_FD") != NULL;
    struct strings lines = split(text, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i];
        cut_comment(line);
        search->closes |= closes_descriptors(line);
        if (strstr(line, "subprocess") && (strstr(line, "import") || strstr(line, "asyncio")))
            search->closes |= !is_mpi_program;
        for (char *end = line + strlen(line), *next; line < end; line = next + 1) {
            next = find_unquoted(line, ";|&");
            *next = '\0';
            search_command(search, line, file_prefix);
        }
    }
    strings_clear(&lines);
}

static void search_file(struct search *search, const char *path)
{
    char *bytes = must(malloc(MAX_BYTES + 1));
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = read(fd, bytes, MAX_BYTES);
    size_t length = (size_t)MAX(got, 0);
    pin_close(&fd);
    bytes[length] = '\0';
    if (strlen(bytes) == length) {
        search_text(search, bytes, "./");
    } else if (elf_needs(path, MPI_LIBRARIES)) {
        search->interpreter_runs_mpi |= search->interprets;
    } else if (!is_interpreter(basename(path))) {
        search->needs_socket |= contains(bytes, length, "PMI_FD");
        search->closes |= has_closing_call(bytes, length);
    }
    free(bytes);
}

bool wrapper_needs_port(const struct program *program)
{
    if (!program->file || elf_needs(program->file, MPI_LIBRARIES))
        return false;
    const struct strings *argv = &program->segment->argv;
    struct search search = {.directory = program->segment->directory};
    add_if_program(&search, program->file);
    search_text(&search, argv->items[0], NULL);
    for (size_t i = 1; i < argv->count; i++)
        search_text(&search, argv->items[i], "");
    for (size_t i = 0; i < search.files.count && !search.needs_socket; i++)
        search_file(&search, search.files.items[i]);
    strings_clear(&search.files);
    if (search.needs_socket || search.own_networks > 0)
        return false;
    return search.closes || search.interpreter_runs_mpi;
}
