/* The operations that vendors share. Two ranks make them, and check every element of the result.
 *
 * A `plan_` function writes the expected line and works out the result. RUN then makes the call.
 * Counts differ from each other and from the numbers of roots, types and reductions, so that an
 * argument in the wrong place fails. */
#ifndef OPERATIONS_H
#define OPERATIONS_H

#include <string.h>

#include "../ranks.h"
#include "expected.h"

enum { ROOT = 1, ELEMENTS = 64, UNTOUCHED = -1 };

static int rank;
static Id world_id;
static Comm world;
static Stream stream;
static float in[ELEMENTS], out[ELEMENTS], planned[ELEMENTS];

static inline float input_of(int owner, size_t at) { return 100 * (owner + 1) + at; }

static inline void clear_output(void)
{
    for (int at = 0; at < ELEMENTS; at++)
        out[at] = planned[at] = UNTOUCHED;
}

static inline bool output_is_as_planned(void)
{
    synchronize(stream);
    bool is_equal = !memcmp(out, planned, sizeof out);
    clear_output();
    return is_equal;
}

#define RUN(call) CHECK(!(call) && output_is_as_planned())

static inline void expect(const char *op, size_t count, DataType type, int peer, int reduction)
{
    write_start(op, count, type, peer, reduction);
    write_end(stream);
}

static inline void plan_copy(size_t to, int owner, size_t from, size_t count)
{
    for (size_t at = 0; at < count; at++)
        planned[to + at] = input_of(owner, from + at);
}

static inline void plan_reduction(int reduction, size_t from, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        float low = input_of(0, from + at), high = input_of(1, from + at);
        float results[] = {low + high, low * high, high, low, (low + high) / 2};
        planned[at] = results[reduction];
    }
}

static inline void plan_all_reduce(size_t count, int reduction)
{
    expect("all_reduce", count, FLOAT, NO_PEER, reduction);
    plan_reduction(reduction, 0, count);
}

static inline void plan_reduce(size_t count, int reduction)
{
    expect("reduce", count, FLOAT, ROOT, reduction);
    plan_reduction(reduction, 0, rank == ROOT ? count : 0);
}

static inline void plan_reduce_scatter(size_t count, int reduction)
{
    expect("reduce_scatter", count, FLOAT, NO_PEER, reduction);
    plan_reduction(reduction, rank * count, count);
}

static inline void plan_broadcast(size_t count)
{
    expect("broadcast", count, FLOAT, ROOT, NO_REDUCTION);
    plan_copy(0, ROOT, 0, count);
}

static inline void plan_all_gather(size_t count)
{
    expect("all_gather", count, FLOAT, NO_PEER, NO_REDUCTION);
    for (int peer = 0; peer < RANKS; peer++)
        plan_copy(peer * count, peer, 0, count);
}

static inline void plan_all_to_all(size_t count)
{
    expect("all_to_all", count, FLOAT, NO_PEER, NO_REDUCTION);
    for (int peer = 0; peer < RANKS; peer++)
        plan_copy(peer * count, peer, rank * count, count);
}

static inline void plan_gather(size_t count)
{
    expect("gather", count, FLOAT, ROOT, NO_REDUCTION);
    for (int peer = 0; rank == ROOT && peer < RANKS; peer++)
        plan_copy(peer * count, peer, 0, count);
}

static inline void plan_scatter(size_t count)
{
    expect("scatter", count, FLOAT, ROOT, NO_REDUCTION);
    plan_copy(0, ROOT, rank * count, count);
}

static inline void plan_send(size_t count) { expect("send", count, FLOAT, !rank, NO_REDUCTION); }

static inline void plan_recv(size_t count)
{
    expect("recv", count, FLOAT, !rank, NO_REDUCTION);
    plan_copy(0, !rank, 0, count);
}

/* These call a function that has NCCL's parameters, followed by any further arguments. */
#define ON_WORLD(...) world, stream, ##__VA_ARGS__
#define PLANNED(plan, call) \
    do {                    \
        plan;               \
        RUN(call);          \
    } while (0)

#define ALL_REDUCE(function, ...) \
    PLANNED(plan_all_reduce(13, SUM), function(in, out, 13, FLOAT, OP(SUM), ON_WORLD(__VA_ARGS__)))
#define REDUCE(function, ...) \
    PLANNED(plan_reduce(14, MAX), function(in, out, 14, FLOAT, OP(MAX), ROOT, ON_WORLD(__VA_ARGS__)))
#define REDUCE_SCATTER(function, ...) \
    PLANNED(plan_reduce_scatter(15, MIN), function(in, out, 15, FLOAT, OP(MIN), ON_WORLD(__VA_ARGS__)))
#define BROADCAST(function, ...) \
    PLANNED(plan_broadcast(16), function(in, out, 16, FLOAT, ROOT, ON_WORLD(__VA_ARGS__)))
#define ALL_GATHER(function, ...) \
    PLANNED(plan_all_gather(17), function(in, out, 17, FLOAT, ON_WORLD(__VA_ARGS__)))
#define ALL_TO_ALL(function, ...) \
    PLANNED(plan_all_to_all(19), function(in, out, 19, FLOAT, ON_WORLD(__VA_ARGS__)))
#define GATHER(function, ...) \
    PLANNED(plan_gather(20), function(in, out, 20, FLOAT, ROOT, ON_WORLD(__VA_ARGS__)))
#define SCATTER(function, ...) \
    PLANNED(plan_scatter(21), function(in, out, 21, FLOAT, ROOT, ON_WORLD(__VA_ARGS__)))

#define BROADCAST_IN_PLACE(function)                                     \
    do {                                                                 \
        memcpy(out, in, 22 * sizeof *in);                                \
        PLANNED(plan_broadcast(22), function(out, 22, FLOAT, ROOT, world, stream)); \
    } while (0)

/* An exchange in nested groups, then a message each way outside any group. */
#define MESSAGES(send, recv)                                                    \
    do {                                                                        \
        plan_send(23), plan_recv(23), expect_group_end(2);                      \
        CHECK(!LIB(GroupStart)() && !LIB(GroupStart)());                        \
        CHECK(!send(in, 23, FLOAT, !rank, world, stream) && !LIB(GroupEnd)());  \
        CHECK(!recv(out, 23, FLOAT, !rank, world, stream));                     \
        RUN(LIB(GroupEnd)());                                                   \
        for (int sender = 0; sender < RANKS; sender++) {                        \
            size_t count = 24 + sender;                                         \
            if (rank == sender)                                                 \
                PLANNED(plan_send(count), send(in, count, FLOAT, !rank, world, stream));  \
            else                                                                \
                PLANNED(plan_recv(count), recv(out, count, FLOAT, !rank, world, stream)); \
        }                                                                       \
    } while (0)

/* Row i is what rank i sends to each rank. */
static const size_t EXCHANGED[RANKS][RANKS] = {{3, 5}, {8, 11}};

typedef struct {
    size_t send_counts[RANKS], send_offsets[RANKS], recv_counts[RANKS], recv_offsets[RANKS];
} Exchange;

/* `gap` elements lie before each block that is sent, and twice as many before each received. */
static inline Exchange plan_all_to_all_v(size_t gap)
{
    Exchange exchange;
    for (int peer = 0; peer < RANKS; peer++) {
        exchange.send_counts[peer] = EXCHANGED[rank][peer];
        exchange.recv_counts[peer] = EXCHANGED[peer][rank];
        exchange.send_offsets[peer] = gap + peer * (EXCHANGED[rank][0] + gap);
        exchange.recv_offsets[peer] = 2 * gap + peer * (EXCHANGED[0][rank] + 2 * gap);
        size_t from = gap + rank * (EXCHANGED[peer][0] + gap);
        plan_copy(exchange.recv_offsets[peer], peer, from, exchange.recv_counts[peer]);
    }
    fprintf(expected, "all_to_all_v 0 none %d", NO_PEER);
    write_splits("send", exchange.send_counts);
    write_splits("recv", exchange.recv_counts);
    write_end(stream);
    return exchange;
}

static inline void every_datatype(void)
{
    for (int i = 0; i < KNOWN_TYPES; i++) {
        size_t bytes = 4 * TYPES[i].bytes;
        for (int peer = 0; peer < RANKS; peer++) {
            float theirs[ELEMENTS];
            for (int at = 0; at < ELEMENTS; at++)
                theirs[at] = input_of(peer, at);
            memcpy((char *)planned + peer * bytes, theirs, bytes);
        }
        expect("all_gather", 4, TYPES[i].number, NO_PEER, NO_REDUCTION);
        RUN(LIB(AllGather)(in, out, 4, TYPES[i].number, world, stream));
    }
}

/* Calls that only one rank makes, and that must leave its numbers as they were. */
static inline void calls_without_effect(void)
{
    PLANNED(plan_all_reduce(0, SUM), LIB(AllReduce)(in, out, 0, FLOAT, OP(SUM), world, stream));
    expect("all_reduce", 1, (DataType)UNKNOWN_TYPE, NO_PEER, SUM);
    CHECK(LIB(AllReduce)(in, out, 1, (DataType)UNKNOWN_TYPE, OP(SUM), world, stream));
}

/* Joins the world, and makes the calls that have the same name and parameters in every library. */
static inline void begin(int own_rank)
{
    rank = own_rank;
    for (int at = 0; at < ELEMENTS; at++)
        in[at] = input_of(rank, at);
    clear_output();
    open_expected(rank);
    stream = new_stream(rank);
    expect_bare("comm_init");
    world = join(&world_id, RANKS, rank);
    check_membership(world, RANKS, rank);

    if (rank == 0)
        calls_without_effect();
    ALL_REDUCE(LIB(AllReduce));
    REDUCE(LIB(Reduce));
    REDUCE_SCATTER(LIB(ReduceScatter));
    ALL_GATHER(LIB(AllGather));
    MESSAGES(LIB(Send), LIB(Recv));
    every_datatype();
    for (int reduction = 0; reduction < REDUCTION_COUNT; reduction++) {
        plan_all_reduce(26, reduction);
        RUN(LIB(AllReduce)(in, out, 26, FLOAT, OP(reduction), world, stream));
    }
}

/* Hands rank 0's id to rank 1. */
static inline void share(Id *id)
{
    expect(rank == 0 ? "send" : "recv", sizeof *id, BYTE, !rank, NO_REDUCTION);
    RUN(rank == 0 ? LIB(Send)(id, sizeof *id, BYTE, 1, world, stream)
                  : LIB(Recv)(id, sizeof *id, BYTE, 0, world, stream));
}

static inline Id shared_id(void)
{
    Id id;
    memset(&id, 0, sizeof id);
    if (rank == 0)
        make_id(&id);
    share(&id);
    return id;
}

/* Checks a new communicator, of both ranks or of this one alone, and makes one collective on it. */
static inline void try_out(Comm comm, int size, int rank_in_it)
{
    check_membership(comm, size, rank_in_it);
    plan_all_reduce(1, SUM);
    if (size == 1)
        plan_copy(0, rank, 0, 1);
    RUN(LIB(AllReduce)(in, out, 1, FLOAT, OP(SUM), comm, stream));
}

/* Makes a collective on a communicator whose two ranks are in this process, on devices 4 and 6. */
static inline void try_out_locally(Comm comms[RANKS], Stream streams[RANKS])
{
    CHECK(!LIB(GroupStart)());
    for (int member = 0; member < RANKS; member++) {
#if VENDOR_ascend
        use_device(member ? 6 : 4);
#endif
        check_membership(comms[member], RANKS, member);
        write_start("all_reduce", 1, FLOAT, NO_PEER, SUM);
        write_end(streams[member]);
        CHECK(!LIB(AllReduce)(in + member, out + member, 1, FLOAT, OP(SUM), comms[member],
                              streams[member]));
        planned[member] = in[0] + in[1];
    }
    expect_group_end(RANKS);
    CHECK(!LIB(GroupEnd)());
    synchronize(streams[0]), synchronize(streams[1]);
    CHECK(output_is_as_planned());
}

static inline int run_job(void (*work)(int rank))
{
    make_id(&world_id);
    return !run_ranks(RANKS, work);
}

#endif
