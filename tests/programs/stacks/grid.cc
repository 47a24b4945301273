// Waits for ever, below a template in a namespace.
#include <cstdio>
#include <mutex>

namespace ocean {
template <typename Cell> struct Grid {
    std::mutex mutex;
    __attribute__((noinline)) void step(const Cell &)
    {
        mutex.lock(); // LOCK
        std::puts("locked");
        std::fflush(stdout);
    }
};
}

int main()
{
    ocean::Grid<double> grid;
    for (;;)
        grid.step(1);
}
