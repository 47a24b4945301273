/* The parts are a host file, a list of hosts, a batch job's variables (one a line, in which "0"
 * names that file) and the output of qstat. */
#include <string.h>

#include "launcher/util/value.h"
#include "tests/fuzz/fuzz.h"

static void run(const char *command, const char *last, char **envp)
{
    struct strings words = split_words(command);
    strings_add(&words, last);
    strings_add(&words, "prog");
    fuzz_launch(words.items, envp);
    strings_clear(&words);
}

void fuzz(void)
{
    char *none[] = {NULL};
    run("mpirun -f", "0", none);
    if (*parts[1].text) {
        run("pinrun -n 7 -rr -hosts", parts[1].text, none);
        run("pinrun -n 2 prog : -f 0 -hosts", parts[1].text, none);
    }
    if (*parts[2].text) {
        struct strings variables = split(parts[2].text, "\n");
        run("mpiexec", "I_MPI_PIN_DOMAIN=auto", variables.items);
        run("pinrun -n", "2", variables.items);
        strings_clear(&variables);
    }
}
