/* usage: places COUNT
 *
 * The ranks sleep at COUNT places, which they reach by recursions of three depths, but for rank 7,
 * which pauses. Each first prints "RANK PID". */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PLACE(n)         \
    void place_##n(void) \
    {                    \
        sleep(300);      \
    }
#define NAME(n) place_##n,
#define FIVE(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4)
#define ALL(f) FIVE(f, a) FIVE(f, b) FIVE(f, c) FIVE(f, d) FIVE(f, e) FIVE(f, g)

ALL(PLACE)

void odd(void)
{
    pause(); /* ODD */
}

void descend(long depth, void (*place)(void))
{
    if (depth > 0)
        descend(depth - 1, place);
    else
        place();
}

int main(int argc, char **argv)
{
    static void (*const places[])(void) = {ALL(NAME)};
    long rank = strtol(getenv("PIN_RANK") ?: "0", NULL, 10);
    printf("%ld %d\n", rank, getpid());
    fflush(stdout);
    descend(rank % 3, rank == 7 ? odd : places[rank % strtol(argv[argc - 1], NULL, 10)]);
    return 0;
}
