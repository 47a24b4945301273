#include "launcher/reach/ssh_master.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "launcher/reach/child.h"
#include "launcher/reach/ssh_config.h"
#include "launcher/reach/ssh_mux.h"
#include "libpin/client/rundir.h"
#include "libpin/sys/cpuset.h"

enum {
    MASTERS_PER_HOST = 8,
    OLDEST_SECONDS = 600, /* a new group, a new limit or a withdrawn key needs a new login */
};

/* One for the process, as its locks are. */
static struct {
    bool is_open;
    char *path;
    int folder;
    int locks; /* a file with a byte for each master, or -1 if none may be used */
    struct ssh_config config;
    struct strings sent_env;
    uint64_t login; /* a hash of all that two launches must have in common */
} pool;

static uint64_t hash(uint64_t sum, const char *text) /* FNV-1a */
{
    do
        sum = (sum ^ (unsigned char)*text) * 0x100000001b3;
    while (*text++);
    return sum;
}

static uint64_t hash_all(uint64_t sum, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        sum = hash(sum, list->items[i]);
    return sum;
}

/* A master keeps the credentials and the network of the launch that started it, and may be killed
 * together with that one's cgroup or container. */
static uint64_t hash_login(const struct strings *command)
{
    static const char *const variables[] = {"SSH_AUTH_SOCK", "KRB5CCNAME"};
    static const char *const namespaces[] = {"/proc/self/ns/net", "/proc/self/ns/pid"};
    uint64_t sum = hash_all(hash_all(0xcbf29ce484222325, command), &pool.config.lines);
    for (size_t i = 0; i < PIN_COUNT(variables); i++)
        sum = hash(sum, pin_getenv(variables[i], ""));
    for (size_t i = 0; i < PIN_COUNT(namespaces); i++) {
        char target[32] = "";
        sum = hash(sum, readlink(namespaces[i], target, sizeof target - 1) < 0 ? "" : target);
    }
    char cgroups[4096] = "";
    pin_read_text(AT_FDCWD, "/proc/self/cgroup", cgroups, sizeof cgroups);
    return hash(sum, cgroups) + (uint64_t)getpriority(PRIO_PROCESS, 0);
}

/* PIND_DIR may be open to other users. */
static int open_private_folder(void)
{
    struct pin_rundir dir;
    if (pin_rundir_open(&dir, PIN_RUNDIR_OWN, NULL) < 0)
        return -1;
    close(dir.fd);
    pool.path = xformat("%s/ssh-%u", dir.path, geteuid());
    mkdir(pool.path, 0700);
    int folder = open(pool.path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fstat(folder, &info) < 0 || info.st_uid != geteuid() || (info.st_mode & 077))
        pin_close(&folder);
    return folder;
}

/* A cleaner of /tmp may remove the file. Locks on the next one must not count for the masters that
 * running jobs still use. */
static uint64_t identify_locks(void)
{
    struct stat info = {0};
    fstat(pool.locks, &info);
    return info.st_ino;
}

static void open_pool(const struct strings *command)
{
    pool.is_open = true;
    pool.folder = open_private_folder();
    pool.locks = openat(pool.folder, "locks", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    pool.config = ssh_config_read(command);
    pool.sent_env = ssh_config_sent_env(&pool.config);
    pool.login = hash_login(command) ^ identify_locks();
}

static bool lock(uint64_t key)
{
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(key % INT32_MAX), .l_len = 1};
    return fcntl(pool.locks, F_SETLK, &byte) == 0;
}

struct ssh_master ssh_master_take(const struct start_settings *settings, const char *host)
{
    struct ssh_master master = {"", (int)MIN(howmany(settings->ssh_reuse, 1000), OLDEST_SECONDS)};
    if (settings->ssh_reuse == 0)
        return master;
    if (!pool.is_open)
        open_pool(&settings->command);
    if (!ssh_config_allows_reuse(&pool.config, host))
        return master;
    uint64_t key = hash(pool.login, host);
    for (int i = 0; i < MASTERS_PER_HOST && !*master.name; i++, key = hash(key, "")) {
        if (lock(key))
            snprintf(master.name, sizeof master.name, "%016" PRIx64, key);
    }
    return master;
}

/* The folder's own path may be too long for an address. */
static struct sockaddr_un address_of(const struct ssh_master *master)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", pool.folder,
             master->name);
    return address;
}

int ssh_master_open_session(const struct ssh_master *master, const char *command, int link,
                            int errors)
{
    struct stat info;
    if (fstatat(pool.folder, master->name, &info, 0) < 0 ||
        time(NULL) - info.st_mtime > OLDEST_SECONDS)
        return -1;
    struct sockaddr_un address = address_of(master);
    return ssh_mux_open(&address, command, &pool.sent_env, link, errors);
}

/* The socket's path is relative, so that ssh finds it neither too long nor worth expanding. */
void ssh_master_exec(const struct ssh_master *master, const struct strings *command, char **envp)
{
    struct strings argv = {0};
    strings_add(&argv, command->items[0]);
    strings_add(&argv, "-oControlMaster=yes");
    strings_add(&argv, xformat("-oControlPath=%s", master->name));
    strings_add(&argv, xformat("-oControlPersist=%d", master->persist_seconds));
    for (size_t i = 1; i < command->count; i++)
        strings_add(&argv, command->items[i]);
    if (chdir(pool.path) < 0)
        die("cannot enter the folder of ssh's sockets");
    pin_affinity_widen();
    child_exec(argv.items, envp);
}

void ssh_master_end(const struct ssh_master *master)
{
    struct sockaddr_un address = address_of(master);
    ssh_mux_terminate(&address);
    unlinkat(pool.folder, master->name, 0);
}
