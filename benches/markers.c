/* What a marker adds to a call, on a library and a driver that do nothing. A real driver's own
 * time comes on top, so this also counts the calls made to it. Run it with the library preloaded. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "simulator.h"
#include "timing.h"

/* A round fits in the pool of events. */
enum { CALLS = 200, ROUNDS = 101 };

long null_cuda_own_calls(void), null_cuda_poller_calls(void), null_cuda_events_queried(void);

static ncclComm_t comm;

static double nanoseconds_per_call(__typeof__(&ncclAllReduce) all_reduce)
{
    double start = now_ns();
    for (int i = 0; i < CALLS; i++)
        all_reduce(NULL, NULL, 1, ncclFloat32, ncclSum, comm, (cudaStream_t)0x1000);
    return (now_ns() - start) / CALLS;
}

static double traced_round(void)
{
    static long launched;
    double time = nanoseconds_per_call(ncclAllReduce);
    for (launched += CALLS; null_cuda_events_queried() < launched;)
        usleep(1000);
    return time;
}

int main(int argc, char **argv)
{
    alarm(60);
    /* The tracer does not hook dlvsym, and a library without versions accepts any. */
    void *bare = dlvsym(dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD), "ncclAllReduce", "any");
    ncclCommInitRank(&comm, 8, (ncclUniqueId){{1}}, 0);
    traced_round();

    long own = null_cuda_own_calls(), polled = null_cuda_poller_calls();
    double added[ROUNDS], clock[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        added[round] = traced_round() - nanoseconds_per_call(bare);
        clock[round] = clock_read_ns(CALLS);
    }
    sort(added, ROUNDS), sort(clock, ROUNDS);
    printf("%-28s %8.1f ns  %.2f x %8.1f %8.1f\n", argv[argc - 1], added[ROUNDS / 2],
           added[ROUNDS / 2] / clock[ROUNDS / 2], (null_cuda_own_calls() - own) / (1.0 * CALLS * ROUNDS),
           (null_cuda_poller_calls() - polled) / (1.0 * CALLS * ROUNDS));
}
