#include "daemon/node/config.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/util/log.h"

enum { EXIT_USAGE = 2, DEFAULT_CONNECTIONS = 4096 };

static const char help[] =
    "Usage: pind [--system] [OPTIONS]\n"
    "Keep the ledger of who holds which core on this node. pinrun and pinctl start it\n"
    "when it is needed; started by hand, it stays in the foreground and logs to stderr.\n"
    "\n"
    "  --system                    serve all users, and batch jobs' reservations\n"
    "  --slot core|thread          what one slot of a batch job is; core\n"
    "  --max-user-cores N          the most that one user holds outside batch jobs\n"
    "  --max-user-connections N    the most jobs of one user, at two connections each; 4096\n"
    "  --no-sharing-between-users  never let jobs of two users share a core\n"
    "  --no-move                   keep every job on the cores that it starts on\n"
    "  --no-favour                 give jobs no more weight than other processes\n"
    "  --cgroup FOLDER             confine batch jobs in this delegated cgroup v2\n"
    "  --topology XML|SYNTHETIC    pretend to be this machine\n"
    "  --help, --version\n"
    "\n"
    "PIND_DIR names its folder, and PIND_TOPOLOGY is read as --topology. See pind(8).\n";

__attribute__((noreturn)) static void refuse(char *word, const char *problem)
{
    LOG("'%s' %s; see pind --help", pin_make_printable(word), problem);
    exit(EXIT_USAGE);
}

/* If **args is this option, moves past it and returns its value. */
static char *value_of(char ***args, const char *name)
{
    char *word = **args;
    size_t length = strlen(name);
    if (strncmp(word, name, length) != 0 || (word[length] && word[length] != '='))
        return NULL;
    char *value = word[length] ? word + length + 1 : *++*args;
    if (!value || !*value)
        refuse(word, "needs a value");
    return value;
}

static size_t count_in(char *value)
{
    char *end;
    long count = strtol(value, &end, 10);
    if (*end || count < 1)
        refuse(value, "is not a number of 1 or more");
    return (size_t)count;
}

static bool is_thread(char *value)
{
    if (strcasecmp(value, "core") != 0 && strcasecmp(value, "thread") != 0)
        refuse(value, "is no kind of slot: write core or thread");
    return strcasecmp(value, "thread") == 0;
}

__attribute__((noreturn)) static void print_and_exit(const char *text)
{
    fputs(text, stdout);
    exit(EXIT_SUCCESS);
}

/* Leaves *args at the option's last word. */
static void read_option(struct config *config, char ***args)
{
    char *word = **args, *value;
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        print_and_exit(help);
    else if (strcmp(word, "--version") == 0)
        print_and_exit("pind (Pin) " PIN_VERSION "\n");
    else if (strcmp(word, "--on-demand") == 0)
        config->on_demand = true;
    else if (strcmp(word, "--system") == 0)
        config->system = true;
    else if (strcmp(word, "--no-move") == 0)
        config->no_move = true;
    else if (strcmp(word, "--no-favour") == 0 || strcmp(word, "--no-favor") == 0)
        config->no_favour = true;
    else if (strcmp(word, "--no-sharing-between-users") == 0)
        config->users_apart = true;
    else if ((value = value_of(args, "--topology")))
        config->topology = value;
    else if ((value = value_of(args, "--slot")))
        config->slot_is_thread = is_thread(value);
    else if ((value = value_of(args, "--max-user-cores")))
        config->max_cores = count_in(value);
    else if ((value = value_of(args, "--max-user-connections")))
        config->max_connections = count_in(value);
    else if ((value = value_of(args, "--cgroup")))
        config->cgroup = value;
    else
        refuse(word, "is not an option");
}

struct config config_parse(char **args)
{
    struct config config = {.topology = pin_getenv("PIND_TOPOLOGY", NULL),
                            .private_locks = pin_getenv("PIND_DIR", NULL) != NULL};
    for (; *args; args++)
        read_option(&config, &args);
    if (config.system && config.max_connections == 0)
        config.max_connections = DEFAULT_CONNECTIONS;
    if (config.system && !config.private_locks)
        config.state_dir = "/var/lib/pin";
    return config;
}
