/* Four ranks on the simulator run a few steps, and in one of them rank 2 makes the mistake that
 * argv[1] names. Their hosts run several steps ahead of their devices. */
#include <signal.h>
#include <string.h>

#include "ranks.h"

enum { RANKS = 4, CULPRIT = 2, STEPS = 12, BAD_STEP = 5, STEPS_AHEAD = 4, COUNT = 16 };

static const char *fault;
static float in[2 * COUNT], out[RANKS][2 * COUNT];

static int strikes(const char *name, int rank, int step)
{
    return !strcmp(fault, name) && rank == CULPRIT && step == BAD_STEP;
}

static void work(int rank, ncclUniqueId id)
{
    cudaStream_t stream;
    ncclComm_t world, pair, column;
    CHECK(!cudaStreamCreate(&stream));
    CHECK(!ncclCommInitRank(&world, RANKS, id, rank));
    CHECK(!ncclCommSplit(world, rank / 2, rank, &pair, NULL));
    CHECK(!ncclCommSplit(world, rank % 2, rank, &column, NULL));

    for (int step = 0; step < STEPS; step++) {
        if (strikes("sleep", rank, step))
            sleep_for_ever();
        if (strikes("kill", rank, step))
            raise(SIGKILL);
        if (strikes("open_group", rank, step))
            CHECK(!ncclGroupStart());
        if (step == BAD_STEP && !strcmp(fault, "creation")) {
            ncclComm_t another;
            CHECK(!ncclBcast(&id, sizeof id, ncclChar, 0, world, stream) && !cudaStreamSynchronize(stream));
            if (rank == CULPRIT)
                sleep_for_ever();
            CHECK(!ncclCommInitRank(&another, RANKS, id, rank));
        }
        int count = strikes("count", rank, step) ? 2 * COUNT : COUNT;
        CHECK(!ncclAllReduce(in, out[0], count, ncclFloat, ncclSum, pair, stream));
        if (strikes("open_group", rank, step))
            sleep_for_ever();
        CHECK(!ncclAllReduce(in, out[0], COUNT, ncclFloat, ncclSum, column, stream));
        /* Rank 1 gets ahead of rank 0, which then seems to be missing from their pair. */
        if (rank == 0 || step % STEPS_AHEAD == STEPS_AHEAD - 1)
            CHECK(!cudaStreamSynchronize(stream));
    }
}

/* One thread drives all the ranks, and leaves one out of a step. */
static void one_process(void)
{
    ncclComm_t comms[RANKS];
    CHECK(!ncclCommInitAll(comms, RANKS, NULL));
    for (int step = 0; step <= BAD_STEP; step++) {
        CHECK(!ncclGroupStart());
        for (int rank = 0; rank < RANKS; rank++)
            if (!strikes("one_process", rank, step))
                CHECK(!ncclAllReduce(in, out[rank], COUNT, ncclFloat, ncclSum, comms[rank], NULL));
        CHECK(!ncclGroupEnd());
    }
    sleep_for_ever();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    fault = argv[1];
    if (!strcmp(fault, "one_process"))
        one_process();
    return !run_ranks(RANKS, work);
}
