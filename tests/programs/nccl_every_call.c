/* Two ranks make every traced NCCL call and check their results. Each writes the calls that it
 * expects to find in its trace, as "op count dtype peer", to the file expected-RANK. */
#include "ranks.h"

enum { RANKS = 2, ROOT = 1, NO_PEER = -2 };

static int rank;
static float in[64], out[64];
static ncclComm_t world;
static cudaStream_t stream;
static FILE *expected;

static void expect(const char *op, int count, const char *dtype, int peer)
{
    fprintf(expected, "%s %d %s %d\n", op, count, dtype, peer);
}

static void expect_bare(const char *op) { expect(op, 0, "none", NO_PEER); }

static void expect_group_end(int members) { expect("group_end", members, "none", NO_PEER); }

static void check_result(int at, float value)
{
    CHECK(!cudaStreamSynchronize(stream));
    CHECK(at < 0 || out[at] == value);
    for (int i = 0; i < 64; i++)
        out[i] = -1;
}

/* Makes a collective and its twin with a configuration, and checks one element of each result. */
#define BOTH(name, op, count, peer, at, value, ...)                  \
    do {                                                             \
        ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;       \
        expect(op, count, "f32", peer);                              \
        CHECK(!name(__VA_ARGS__, world, stream));                    \
        check_result(at, value);                                     \
        expect(op, count, "f32", peer);                              \
        CHECK(!name##Config(__VA_ARGS__, world, stream, &config));   \
        check_result(at, value);                                     \
    } while (0)

static void collectives(void)
{
    int at_root = rank == ROOT ? 0 : -1;
    BOTH(ncclAllReduce, "all_reduce", 1, NO_PEER, 0, 3, in, out, 1, ncclFloat, ncclSum);
    BOTH(ncclReduce, "reduce", 2, ROOT, at_root, 2, in, out, 2, ncclFloat, ncclMax, ROOT);
    BOTH(ncclReduceScatter, "reduce_scatter", 3, NO_PEER, 2, 1, in, out, 3, ncclFloat, ncclMin);
    BOTH(ncclBroadcast, "broadcast", 4, ROOT, 3, 2, in, out, 4, ncclFloat, ROOT);
    BOTH(ncclAllGather, "all_gather", 5, NO_PEER, 9, 2, in, out, 5, ncclFloat);
    BOTH(ncclAlltoAll, "all_to_all", 6, NO_PEER, 11, 2, in, out, 6, ncclFloat);
    BOTH(ncclGather, "gather", 7, ROOT, at_root, 1, in, out, 7, ncclFloat, ROOT);
    BOTH(ncclScatter, "scatter", 8, ROOT, 7, 2, in, out, 8, ncclFloat, ROOT);

    /* It calls ncclBroadcast itself, which must not be recorded again. */
    expect("broadcast", 9, "f32", ROOT);
    CHECK(!ncclBcast(rank == ROOT ? in : out, 9, ncclFloat, ROOT, world, stream));
    check_result(rank == ROOT ? -1 : 8, 2);

    const char *names[] = {"i8", "u8", "i32", "u32", "i64", "u64", "f16", "f32", "f64", "bf16", "f8e4m3", "f8e5m2"};
    for (int type = 0; type < ncclNumTypes; type++) {
        expect("all_gather", 2, names[type], NO_PEER);
        CHECK(!ncclAllGather(in, out, 2, type, world, stream));
    }
}

static void messages(void)
{
    int peer = !rank;
    CHECK(!ncclGroupStart() && !ncclGroupStart());
    expect("send", 10, "f32", peer);
    CHECK(!ncclSend(in, 10, ncclFloat, peer, world, stream));
    CHECK(!ncclGroupEnd());
    expect("recv", 10, "f32", peer);
    CHECK(!ncclRecv(out, 10, ncclFloat, peer, world, stream));
    expect_group_end(2);
    CHECK(!ncclGroupEnd());
    check_result(9, peer + 1);

    expect("put_signal", 11, "f32", peer);
    CHECK(!ncclPutSignal(in, 11, ncclFloat, peer, (ncclWindow_t)in, 0, 0, 0, 0, world, stream));
    expect("signal", 0, "none", peer);
    CHECK(!ncclSignal(peer, 0, 0, 0, world, stream));
    expect("wait_signal", 1, "none", NO_PEER);
    CHECK(!ncclWaitSignal(1, &(ncclWaitSignalDesc_t){.opCnt = 2, .peer = peer}, world, stream));
}

/* Calls that only one rank makes, and that must leave its numbers as they were. */
static void calls_without_effect(void)
{
    expect("all_reduce", 0, "f32", NO_PEER);
    CHECK(!ncclAllReduce(in, out, 0, ncclFloat, ncclSum, world, stream));
    expect("all_reduce", 1, "type 40", NO_PEER);
    CHECK(ncclAllReduce(in, out, 1, 40, ncclSum, world, stream) == ncclInvalidArgument);

    for (int is_simulated = 0; is_simulated < 2; is_simulated++) {
        CHECK(!ncclGroupStart());
        for (int count = 1; count <= 2; count++) {
            expect("all_reduce", count, "f32", NO_PEER);
            CHECK(!ncclAllReduce(in, out, count, ncclFloat, ncclSum, world, stream));
        }
        expect("send", 3, "f32", 1);
        CHECK(!ncclSend(in, 3, ncclFloat, 1, world, stream));
        if (is_simulated) {
            expect("group_simulate_end", 3, "none", NO_PEER);
            CHECK(!ncclGroupSimulateEnd(&(ncclSimInfo_t)NCCL_SIM_INFO_INITIALIZER));
        } else {
            expect("send", 3, "f32", 9);
            CHECK(ncclSend(in, 3, ncclFloat, 9, world, stream) == ncclInvalidArgument);
            expect_group_end(3);
            CHECK(ncclGroupEnd() != ncclSuccess);
        }
    }
}

static void await(ncclComm_t comm)
{
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress;)
        CHECK(!ncclCommGetAsyncError(comm, &state));
}

static void use(ncclComm_t comm)
{
    expect("all_reduce", 1, "f32", NO_PEER);
    CHECK(!ncclAllReduce(in, out, 1, ncclFloat, ncclSum, comm, stream));
    check_result(-1, 0);
    expect_bare("comm_destroy");
    CHECK(!ncclCommDestroy(comm));
}

/* Rank 0 makes an id, and hands it over on the world. */
static ncclUniqueId shared_id(ncclComm_t to_grow)
{
    ncclUniqueId id;
    if (rank == 0 && to_grow)
        expect_bare("get_unique_id");
    CHECK(rank != 0 || !(to_grow ? ncclCommGetUniqueId(to_grow, &id) : ncclGetUniqueId(&id)));
    expect("broadcast", sizeof id, "i8", 0);
    CHECK(!ncclBcast(&id, sizeof id, ncclChar, 0, world, stream));
    check_result(-1, 0);
    return id;
}

static ncclConfig_t *named(const char *name, int blocking)
{
    static ncclConfig_t config;
    config = (ncclConfig_t)NCCL_CONFIG_INITIALIZER;
    config.commName = name;
    config.blocking = blocking;
    return &config;
}

static void communicators(void)
{
    ncclComm_t comm, grown;
    ncclUniqueId id = shared_id(NULL);
    expect_bare("comm_init");
    CHECK(ncclCommInitRankConfig(&comm, RANKS, id, rank, named("non-blocking", 0)) == ncclInProgress);
    await(comm), use(comm);

    id = shared_id(NULL);
    expect_bare("comm_init");
    CHECK(!ncclCommInitRankScalable(&comm, RANKS, rank, 1, &id, named("scalable", 1)));
    use(comm);

    /* A split that gives a rank no communicator still counts on it. */
    expect_bare("comm_split");
    CHECK(!ncclCommSplit(world, rank ? 0 : NCCL_SPLIT_NOCOLOR, 0, &comm, NULL));
    if (comm)
        use(comm);
    expect_bare("comm_split");
    CHECK(!ncclGroupStart() && !ncclCommSplit(world, 0, -rank, &comm, named("reversed", 1)));
    expect_group_end(1);
    CHECK(!ncclGroupEnd());
    use(comm);
    expect_bare("comm_split");
    CHECK(ncclCommSplit(world, 0, 0, &comm, named("late", 0)) == ncclInProgress);
    await(world), use(comm);

    comm = NULL;
    if (rank == 0) {
        expect_bare("comm_shrink");
        CHECK(!ncclCommShrink(world, (int[]){1}, 1, &comm, named("shrunk", 1), 0));
    }
    id = shared_id(comm);
    expect_bare("comm_grow");
    CHECK(!ncclCommGrow(comm, RANKS, &id, rank ? 1 : -1, &grown, named("grown", 1)));
    use(grown);
    if (comm) {
        expect_bare("comm_revoke");
        CHECK(!ncclCommRevoke(comm, 0));
        expect_bare("comm_abort");
        CHECK(!ncclCommAbort(comm));
    }
}

static void work(int own_rank, ncclUniqueId id)
{
    rank = own_rank;
    for (int i = 0; i < 64; i++)
        in[i] = rank + 1;
    CHECK(expected = fopen(rank ? "expected-1" : "expected-0", "w"));
    CHECK(!cudaStreamCreate(&stream));
    expect_bare("comm_init");
    CHECK(!ncclCommInitRank(&world, RANKS, id, rank));

    if (rank == 0)
        calls_without_effect();
    collectives();
    messages();
    communicators();

    expect_bare("comm_suspend"), expect_bare("comm_resume");
    CHECK(!ncclCommSuspend(world, NCCL_SUSPEND_MEM) && !ncclCommResume(world));
    expect_bare("comm_finalize"), expect_bare("comm_destroy");
    CHECK(!ncclCommFinalize(world) && !ncclCommDestroy(world));
}

int main(void) { return !run_ranks(RANKS, work); }
