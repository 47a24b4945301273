/* Holds memory, in the steps that its arguments say:
 *   take=MIB     at once
 *   leak=MIB     a mebibyte every 10 ms, and slower on a busy machine
 *   share=MIB    anonymous shared memory
 *   file=MIB     written to /dev/shm, and neither mapped nor named there
 *   fork=N       children, which pause
 *   read=FILE    maps the file and reads all of it
 *   say          prints "RANK PID CPUS"
 *   await=FILE   until that exists
 *   pause        until a signal comes */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static void map(size_t bytes, int flags, int fd)
{
    int protection = fd < 0 ? PROT_READ | PROT_WRITE : PROT_READ;
    if (mmap(NULL, bytes, protection, flags | MAP_POPULATE, fd, 0) == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
}

static void leak(size_t mebibytes)
{
    for (size_t i = 0; i < mebibytes; i++) {
        map(MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        usleep(10000);
    }
}

static void write_file(size_t bytes)
{
    int fd = open("/dev/shm", O_TMPFILE | O_WRONLY, 0600);
    if (fd < 0 || fallocate(fd, 0, 0, (off_t)bytes) < 0)
        err(EXIT_FAILURE, "/dev/shm");
}

static void read_file(const char *path)
{
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        err(EXIT_FAILURE, "%s", path);
    map((size_t)lseek(fd, 0, SEEK_END), MAP_SHARED, fd);
}

static void add_children(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fork() == 0)
            _exit(pause());
    }
}

static void step(const char *name, const char *value)
{
    size_t number = strtoul(value, NULL, 10);
    if (strcmp(name, "take") == 0)
        map(number * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    else if (strcmp(name, "leak") == 0)
        leak(number);
    else if (strcmp(name, "share") == 0)
        map(number * MIB, MAP_SHARED | MAP_ANONYMOUS, -1);
    else if (strcmp(name, "file") == 0)
        write_file(number * MIB);
    else if (strcmp(name, "fork") == 0)
        add_children(number);
    else if (strcmp(name, "read") == 0)
        read_file(value);
    else if (strcmp(name, "say") == 0)
        dprintf(STDOUT_FILENO, "%s %d %s\n", getenv("PIN_RANK") ?: "-", getpid(),
                getenv("PIN_CPUS") ?: "-");
    else if (strcmp(name, "await") == 0)
        while (access(value, F_OK) < 0)
            usleep(10000);
    else if (strcmp(name, "pause") == 0)
        pause();
    else
        errx(EXIT_FAILURE, "no step '%s'", name);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *name = strsep(&value, "=");
        step(name, value ?: "");
    }
    return 0;
}
