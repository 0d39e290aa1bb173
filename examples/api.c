/* A tiny collective library that reports its calls through colltrace.h, and a four-rank job on it.
 * The job hangs, because rank 2 never gets its batch for step 5.
 *
 *   cc -g -pthread -I include examples/api.c -o api
 *   colltrace run --timeout 2 --kill-on-hang -- ./api */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define COLLTRACE_OPTIONAL /* Nothing to link: it runs without colltrace too. */
#include <colltrace.h>

enum { RANKS = 4, STEPS = 10, BATCH = 1024 };

/* The library, which works through memory that the ranks share. */

struct shared {
    pthread_barrier_t barrier;
    float data[RANKS][BATCH];
};

struct team {
    struct shared *shared;
    int rank;
    colltrace_comm traced;
};

static struct shared *make_shared(void)
{
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        exit(1);
    pthread_barrierattr_t between_processes;
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &between_processes, RANKS);
    return shared;
}

static struct team join(struct shared *shared, int rank)
{
    static const char id[] = "everyone";
    colltrace_comm_info info = {
        .struct_size = sizeof info,
        .rank = rank,
        .size = RANKS,
        .id = id,
        .id_size = sizeof id,
        .name = "world",
        .library = "tinyccl",
    };
    return (struct team){shared, rank, colltrace_comm_register(&info)};
}

__attribute__((noinline)) static void all_reduce(struct team *team, float *values, int count)
{
    colltrace_call_info info = {
        .struct_size = sizeof info,
        .op = COLLTRACE_OP_ALL_REDUCE,
        .count = count,
        .datatype = COLLTRACE_TYPE_F32,
        .reduce_op = COLLTRACE_REDUCE_SUM,
        .caller = __builtin_return_address(0), /* Reports show the job's line, not this one. */
    };
    colltrace_call call = colltrace_call_begin(team->traced, &info);

    for (int i = 0; i < count; i++)
        team->shared->data[team->rank][i] = values[i];
    pthread_barrier_wait(&team->shared->barrier);
    for (int other = 0; other < RANKS; other++)
        for (int i = 0; i < count && other != team->rank; i++)
            values[i] += team->shared->data[other][i];
    pthread_barrier_wait(&team->shared->barrier);

    colltrace_call_finish(call, COLLTRACE_OUTCOME_FINISHED, 0);
}

/* The job. */

static void train(struct team team)
{
    static float gradients[BATCH];
    for (int step = 0; step < STEPS; step++) {
        colltrace_step(step);
        while (team.rank == 2 && step == 5)
            pause(); /* The bug: a data loader that never answers. */
        all_reduce(&team, gradients, BATCH); /* site: all_reduce */
    }
    colltrace_comm_end(team.traced);
}

int main(void)
{
    struct shared *shared = make_shared();
    for (int rank = 0; rank < RANKS; rank++) {
        if (fork() == 0) {
            train(join(shared, rank));
            exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}
