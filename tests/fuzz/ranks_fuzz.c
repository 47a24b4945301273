/* Part 0 is a rank file. Its numbers are read as logical and as physical ones. */
#include "launcher/util/value.h"
#include "tests/fuzz/fuzz.h"

void fuzz(void)
{
    static const char *const commands[] = {
        "mpirun -hosts a,b:2,a,c -rf 0 prog",
        "mpirun --mca rmaps_rank_file_physical 1 -rf 0 -n 1 prog : prog",
    };
    for (size_t i = 0; i < PIN_COUNT(commands); i++) {
        struct strings words = split_words(commands[i]);
        fuzz_launch(words.items, (char *[]){NULL});
        strings_clear(&words);
    }
}
