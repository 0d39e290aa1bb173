/* How often each runtime function was called, so that a test can bound what the tracer adds. */
#include "internal.h"

#include <stdio.h>
#include <unistd.h>

enum { MAX_FUNCTIONS = 64 };

static struct {
    const char *function;
    unsigned long calls;
} counts[MAX_FUNCTIONS + 1];

void sim_count(const char *function)
{
    lock();
    int at = 0;
    while (at < MAX_FUNCTIONS - 1 && counts[at].function && counts[at].function != function)
        at++;
    counts[at].function = function;
    counts[at].calls++;
    unlock();
}

__attribute__((destructor)) static void write_counts(void)
{
    const char *prefix = getenv("SIMULATOR_COUNTS");
    if (!prefix || !*prefix)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%d", prefix, getpid());
    FILE *file = fopen(path, "w");
    if (!file) {
        perror(path);
        return;
    }
    lock();
    for (int at = 0; counts[at].function; at++)
        fprintf(file, "%s %lu\n", counts[at].function, counts[at].calls);
    unlock();
    fclose(file);
}
