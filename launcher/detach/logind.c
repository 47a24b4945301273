#include "launcher/detach/logind.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/value.h"
#include "libpin/sys/user.h"

/* The strongest first. */
#define FOLDERS "{/etc,/run,/usr/local/lib,/usr/lib}/systemd/"

struct user_list {
    bool is_given, has_user;
};

struct settings {
    const char *user;
    bool kills;
    struct user_list only, excluded;
};

/* Each line adds to the list, and an empty one clears it. */
static void read_users(struct user_list *list, const char *value, const char *user)
{
    struct strings names = split_words(value);
    if (names.count == 0)
        *list = (struct user_list){0};
    for (size_t i = 0; i < names.count; i++) {
        list->is_given = true;
        list->has_user |= strcmp(names.items[i], user) == 0;
    }
    strings_clear(&names);
}

static void read_line(struct settings *settings, char *line)
{
    char *value = strchr(line, '=');
    if (!value)
        return;
    *value = '\0';
    const char *key = trim(line);
    value = trim(value + 1);
    if (strcmp(key, "KillUserProcesses") == 0)
        settings->kills = is_one_of(value, "1 y yes t true on");
    else if (strcmp(key, "KillOnlyUsers") == 0)
        read_users(&settings->only, value, settings->user);
    else if (strcmp(key, "KillExcludeUsers") == 0)
        read_users(&settings->excluded, value, settings->user);
}

static void read_file(struct settings *settings, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;)
        read_line(settings, line);
    free(line);
    fclose(file);
}

/* Of several files with that name, the one in the strongest folder. */
static const char *next_by_name(const glob_t *files, const char *after)
{
    const char *next = NULL;
    for (size_t i = 0; i < files->gl_pathc; i++) {
        const char *name = basename(files->gl_pathv[i]);
        if (strcmp(name, basename(after)) > 0 && (!next || strcmp(name, basename(next)) < 0))
            next = files->gl_pathv[i];
    }
    return next;
}

static void read_files(struct settings *settings, const char *pattern)
{
    glob_t files = {0};
    glob(pattern, GLOB_BRACE, NULL, &files);
    for (const char *path = ""; (path = next_by_name(&files, path));)
        read_file(settings, path);
    globfree(&files);
}

static bool kills_sessions_of(const char *user)
{
    struct settings settings = {.user = user};
    read_files(&settings, FOLDERS "logind.conf");
    read_files(&settings, FOLDERS "logind.conf.d/*.conf");
    if (settings.excluded.is_given ? settings.excluded.has_user : geteuid() == 0)
        return false;
    return settings.only.is_given ? settings.only.has_user : settings.kills;
}

static bool lingers(const char *user)
{
    char *path = xformat("/var/lib/systemd/linger/%s", user);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

const char *logind_threat(void)
{
    struct pin_user_name user = pin_user_name(geteuid());
    char cgroups[8192] = "";
    pin_read_text(AT_FDCWD, "/proc/self/cgroup", cgroups, sizeof cgroups);
    /* The user's service manager, under which a desktop's terminals run. */
    if (fnmatch("*/user@*.service/*", cgroups, 0) == 0)
        return lingers(user.text) ? NULL
                                  : "systemd will kill the job when your last login here ends; run "
                                    "'loginctl enable-linger' before you log out";
    bool is_in_service = strstr(cgroups, "/system.slice/") && !strstr(cgroups, "/session-");
    if (is_in_service || !kills_sessions_of(user.text))
        return NULL;
    return "systemd will kill the job when you log out, as logind.conf has KillUserProcesses on "
           "for you; run 'loginctl enable-linger' once, and start jobs with 'systemd-run --user "
           "--scope pinrun --detach ...', or have root add you to KillExcludeUsers";
}
