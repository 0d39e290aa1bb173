/* A four-rank training job that hangs, because rank 2 never gets its batch for step 5.
 * To build it on the NCCL simulator (see tests/simulator/simulator.h):
 *
 *   tests/simulator/build nvidia DIR && tests/programs/build nvidia examples/hang.c linked DIR hang */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator.h"

enum { RANKS = 4, STEPS = 10, BATCH = 4096 };
#define CHECK(call) check((call) == 0, #call)

static void check(int succeeded, const char *call)
{
    if (!succeeded) {
        fprintf(stderr, "failed: %s\n", call);
        exit(1);
    }
}

static void next_batch(float *batch, int rank, int step)
{
    while (rank == 2 && step == 5)
        pause(); /* The bug: a data loader that never answers. */
    for (int i = 0; i < BATCH; i++)
        batch[i] = rank + step;
}

static void train(int rank, ncclUniqueId id)
{
    static float batch[BATCH], activations[BATCH], gradients[BATCH];
    cudaStream_t stream;
    CHECK(cudaSetDevice(rank));
    CHECK(cudaStreamCreate(&stream));

    ncclComm_t world, tp;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = "world";
    CHECK(ncclCommInitRankConfig(&world, RANKS, id, rank, &config));
    config.commName = "tp";
    CHECK(ncclCommSplit(world, rank / 2, rank, &tp, &config));

    for (int step = 0; step < STEPS; step++) {
        next_batch(batch, rank, step);
        CHECK(ncclAllReduce(batch, activations, BATCH, ncclFloat32, ncclSum, tp, stream));
        CHECK(ncclAllReduce(activations, gradients, BATCH, ncclFloat32, ncclAvg, world, stream));
        CHECK(cudaStreamSynchronize(stream));
    }

    CHECK(ncclCommDestroy(tp));
    CHECK(ncclCommDestroy(world));
    CHECK(cudaStreamDestroy(stream));
}

static void set_variable(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    CHECK(setenv(name, text, 1));
}

int main(void)
{
    puts("This job runs on an NCCL simulator, not on GPUs.");
    fflush(stdout); /* Or each child would print it again. */

    ncclUniqueId id;
    CHECK(ncclGetUniqueId(&id));
    pid_t launcher = getpid();
    for (int rank = 0; rank < RANKS; rank++) {
        pid_t child = fork();
        check(child >= 0, "fork()");
        if (child == 0) {
            CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL)); /* Die with the launcher, */
            if (getppid() != launcher)               /* even if it has died already. */
                exit(1);
            set_variable("RANK", rank);
            set_variable("WORLD_SIZE", RANKS);
            train(rank, id);
            exit(0);
        }
    }
    for (int status; wait(&status) > 0;)
        check(status == 0, "a rank");
}
