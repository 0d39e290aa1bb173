/* For daemons_at_exit.py: a caller that never goes back to Python. */
#include <stddef.h>

_Atomic int threads_calling;

void call_for_good(int all_reduce(void *, void *, size_t, int, int, void *, void *))
{
    all_reduce(NULL, NULL, 0, 7, 0, NULL, NULL);
    threads_calling++;
    for (;;)
        all_reduce(NULL, NULL, 0, 7, 0, NULL, NULL);
}
