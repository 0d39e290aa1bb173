// Four ranks run a few steps on Intel's own oneCCL, on the CPU and over loopback, where each call
// blocks until it is done. In step 5, rank 2 does what argv[1] names:
//
//   none    nothing wrong
//   sleep   it makes no more calls
//   count   it passes twice the count. The library aborts the ranks that get too much data, and
//           the rest hang
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include <string>

#include "ranks.h"
#include "vendor.h"

enum { RANKS = 4, CULPRIT = 2, STEPS = 8, BAD_STEP = 5, COUNT = 16 };

// Making an id starts a server thread, which would not survive a fork, so rank 0 makes it.
static struct Handover {
    pthread_barrier_t has_id;
    Id id;
} *handover;

static std::string fault;

// Left to itself, oneCCL looks for a GPU, an MPI library and a network.
static void keep_to_cpu_and_loopback(int rank)
{
    const std::string settings[][2] = {
        {"CCL_PLUGIN", "ONECCL_LEGACY_CPU"},
        {"CCL_ATL_TRANSPORT", "ofi"},
        {"CCL_KVS_IFACE", "lo"},
        {"FI_PROVIDER", "tcp"},
        {"FI_TCP_IFACE", "lo"},
        {"CCL_PROCESS_LAUNCHER", "none"},
        {"CCL_LOCAL_SIZE", std::to_string(RANKS)},
        {"CCL_LOCAL_RANK", std::to_string(rank)},
    };
    for (const auto &[name, value] : settings)
        CHECK(!setenv(name.c_str(), value.c_str(), 1));
}

static void work(int rank)
{
    keep_to_cpu_and_loopback(rank);
    if (rank == 0)
        make_id(&handover->id);
    pthread_barrier_wait(&handover->has_id);
    Comm world = join(&handover->id, RANKS, rank);
    check_membership(world, RANKS, rank);

    float in[2 * COUNT], out[RANKS * COUNT];
    for (float &element : in)
        element = rank + 1;
    for (int step = 0; step < STEPS; step++) {
        bool strikes = rank == CULPRIT && step == BAD_STEP;
        if (strikes && fault == "sleep")
            sleep_for_ever();
        size_t count = strikes && fault == "count" ? 2 * COUNT : COUNT;
        CHECK(!onecclAllReduce(in, out, count, FLOAT, OP(SUM), world, nullptr));
        CHECK(fault == "count" || out[COUNT - 1] == 1 + 2 + 3 + 4);
        CHECK(!onecclAllGather(in, out, COUNT, FLOAT, world, nullptr));
        CHECK(fault == "count" || out[RANKS * COUNT - 1] == RANKS);
    }
    CHECK(!onecclCommDestroy(world));
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    fault = argv[1];
    CHECK(fault == "none" || fault == "sleep" || fault == "count");

    void *memory = mmap(nullptr, sizeof *handover, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    handover = static_cast<Handover *>(memory);
    pthread_barrierattr_t shared;
    CHECK(!pthread_barrierattr_init(&shared) && !pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED));
    CHECK(!pthread_barrier_init(&handover->has_id, &shared, RANKS));
    return !run_ranks(RANKS, work);
}
