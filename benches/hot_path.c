/* Times calls into a do-nothing library with and without the tracer, in turns, in one process.
 * Run it with the library preloaded. It fails if a call costs over two clock_gettime. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#include "simulator.h"
#include "timing.h"

/* A round laps the default ring a dozen times. */
enum { CALLS = 200000, ROUNDS = 101, GROUP = 8 };
static const double LIMIT_IN_CLOCK_READS = 2.0;

typedef struct {
    __typeof__(&ncclAllReduce) all_reduce;
    __typeof__(&ncclSend) send;
    __typeof__(&ncclGroupStart) group_start, group_end;
} Library;

typedef void Workload(const Library *);

typedef struct {
    const char *name;
    Workload *workload;
    double traced[ROUNDS], bare[ROUNDS];
} Case;

static ncclComm_t comm;

static void all_reduce(const Library *library)
{
    for (int i = 0; i < CALLS; i++)
        library->all_reduce(NULL, NULL, 1 + i % 1024, ncclFloat32, ncclSum, comm, NULL);
}

static void send(const Library *library)
{
    for (int i = 0; i < CALLS; i++)
        library->send(NULL, 1024, ncclFloat32, i % GROUP, comm, NULL);
}

/* Every NCCL call counts, the group's start and end too. */
static void grouped_sends(const Library *library)
{
    for (int i = 0; i < CALLS / (GROUP + 2); i++) {
        library->group_start();
        for (int peer = 0; peer < GROUP; peer++)
            library->send(NULL, 1024, ncclFloat32, peer, comm, NULL);
        library->group_end();
    }
}

static double nanoseconds_per_call(Workload *workload, const Library *library)
{
    double start = now_ns();
    workload(library);
    return (now_ns() - start) / CALLS;
}

#define LOOK_UP(find, ...)                                                                   \
    {find(handle, "ncclAllReduce", ##__VA_ARGS__), find(handle, "ncclSend", ##__VA_ARGS__), \
     find(handle, "ncclGroupStart", ##__VA_ARGS__), find(handle, "ncclGroupEnd", ##__VA_ARGS__)}

int main(void)
{
    void *handle = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
    Library linked = {ncclAllReduce, ncclSend, ncclGroupStart, ncclGroupEnd};
    Library by_handle = LOOK_UP(dlsym);
    /* The tracer does not hook dlvsym, and a library without versions accepts any. */
    Library bare = LOOK_UP(dlvsym, "any");
    if (!bare.all_reduce || bare.all_reduce == linked.all_reduce) {
        fputs("run this with LD_PRELOAD=libcolltrace.so\n", stderr);
        return 2;
    }
    ncclCommInitRank(&comm, GROUP, (ncclUniqueId){{1}}, 0);

    static Case cases[] = {{.name = "all-reduce, linked", .workload = all_reduce},
                           {.name = "all-reduce, through dlsym", .workload = all_reduce},
                           {.name = "send", .workload = send},
                           {.name = "sends in groups of 8", .workload = grouped_sends}};
    const Library *traced[] = {&linked, &by_handle, &linked, &linked};
    enum { CASES = sizeof cases / sizeof *cases };
    double clock[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        clock[round] = clock_read_ns(CALLS);
        for (int i = 0; i < CASES; i++) {
            cases[i].traced[round] = nanoseconds_per_call(cases[i].workload, traced[i]);
            cases[i].bare[round] = nanoseconds_per_call(cases[i].workload, &bare);
        }
    }

    /* Other work on the machine only ever adds time, so the limit applies to the best rounds. */
    int is_over = 0;
    sort(clock, ROUNDS);
    printf("%-28s %19s %19s\n", "", "best round", "median round");
    printf("%-28s %8.1f ns %16.1f ns\n", "one clock_gettime", clock[0], clock[ROUNDS / 2]);
    for (Case *each = cases; each < cases + CASES; each++) {
        sort(each->traced, ROUNDS);
        sort(each->bare, ROUNDS);
        double best = each->traced[0] - each->bare[0];
        double median = each->traced[ROUNDS / 2] - each->bare[ROUNDS / 2];
        printf("%-28s %8.1f ns  %.2f x %8.1f ns  %.2f x\n", each->name, best, best / clock[0],
               median, median / clock[ROUNDS / 2]);
        is_over |= best / clock[0] > LIMIT_IN_CLOCK_READS;
    }
    return is_over;
}
