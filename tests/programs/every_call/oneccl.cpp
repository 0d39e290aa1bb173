// Every call of Intel's oneCCL. Its header does not let a program call onecclCommAbort.
#include "operations.h"

static void use(Comm comm, int size, int rank_in_it)
{
    try_out(comm, size, rank_in_it);
    expect_bare("comm_destroy");
    CHECK(!onecclCommDestroy(comm));
}

static void collectives()
{
    BROADCAST(onecclBroadcast);
    SCATTER(onecclScatter);
    ALL_TO_ALL(onecclAllToAll);
    Exchange e = plan_all_to_all_v(0);
    RUN(onecclAllToAllV(in, e.send_counts, out, e.recv_counts, FLOAT, world, stream));
}

static void communicators()
{
    Comm comm;
    Id id = shared_id();
    onecclConfig_t config = ONECCL_CONFIG_INITIALIZER;
    expect_bare("comm_init");
    CHECK(!onecclCommInitRankConfig(&comm, RANKS, id, rank, &config));
    use(comm, RANKS, rank);

    expect_bare("comm_split");
    CHECK(!onecclCommSplit(world, rank ? 0 : ONECCL_SPLIT_NOCOLOR, 0, &comm, nullptr));
    CHECK(!comm == !rank);
    if (comm)
        use(comm, 1, 0);
    expect_bare("comm_split");
    CHECK(!onecclCommSplit(world, 3, RANKS - rank, &comm, &config));
    use(comm, RANKS, !rank);
}

static void work(int own_rank)
{
    begin(own_rank);
    collectives();

    // As on a CPU, where a call has no stream.
    stream = nullptr;
    collectives();
    MESSAGES(onecclSend, onecclRecv);
    communicators();

    int version, device;
    CHECK(!onecclGetVersion(&version) && version == ONECCL_VERSION_CODE);
    CHECK(!onecclCommDevice(world, &device) && device == rank);
    expect_bare("comm_finalize"), expect_bare("comm_destroy");
    CHECK(!onecclCommFinalize(world) && !onecclCommDestroy(world));
}

int main() { return run_job(work); }
