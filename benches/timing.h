/* What the benchmarks measure with. */
#include <stdlib.h>
#include <time.h>

static inline double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* The yardstick: one clock_gettime. */
static inline double clock_read_ns(int reads)
{
    struct timespec time;
    double start = now_ns();
    for (int i = 0; i < reads; i++)
        clock_gettime(CLOCK_MONOTONIC, &time);
    return (now_ns() - start) / reads;
}

static inline int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline void sort(double *values, int count) { qsort(values, count, sizeof *values, ascending); }
