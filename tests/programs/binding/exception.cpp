// An exception must pass through a wrapper, and leave the thread traced.
#include <cstdio>

extern "C" int ncclBcast(void (*callback)(), unsigned long count, int type, int root, void *comm, void *stream);

int main()
{
    try {
        ncclBcast([] { throw 1; }, 1, 7, 0, nullptr, nullptr);
    } catch (int) {
        std::puts("caught");
    }
    return ncclBcast([] {}, 2, 7, 0, nullptr, nullptr);
}
