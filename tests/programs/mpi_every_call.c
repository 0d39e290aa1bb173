/* A correct program for four ranks that makes every traced MPI call, in the forms that could be
 * taken for mistakes. It checks its own results.
 *
 * With -DLARGE it uses MPI 4's large-count functions instead. Each rank writes the calls that it
 * expects to find in its trace, as "op count dtype peer", to the file expected-RANK. */
#include <mpi.h>

#include "check.h"

#ifdef LARGE
#define SIZED(name) name##_c
typedef MPI_Count Count;
typedef MPI_Aint Offset;
#else
#define SIZED(name) name
typedef int Count;
typedef int Offset;
#endif

enum { RANKS = 4, ROOT = 1, NO_PEER = -2, ANY = -1 };
#define WORLD MPI_COMM_WORLD

static int rank, next, previous, in[64], out[64];
static MPI_Request request;
static MPI_Status status;
static MPI_Datatype two_ints;
static FILE *expected;

static void expect(const char *op, long count, const char *dtype, int peer)
{
    fprintf(expected, "%s %ld %s %d\n", op, count, dtype, peer);
}

static void expect_bare(const char *op) { expect(op, 0, "none", NO_PEER); }

static void wait_for_request(void)
{
    expect("wait", 1, "none", NO_PEER);
    MPI_Wait(&request, &status);
}

/* Makes a collective in its blocking and its non-blocking form. */
#define BOTH(blocking, immediate, op, count, dtype, peer, ...) \
    do {                                                       \
        expect(op, count, dtype, peer);                        \
        CHECK(!SIZED(blocking)(__VA_ARGS__));                  \
        expect(op, count, dtype, peer);                        \
        CHECK(!SIZED(immediate)(__VA_ARGS__, &request));       \
        wait_for_request();                                    \
    } while (0)

static void plain_collectives(void)
{
    expect_bare("barrier");
    MPI_Barrier(WORLD);
    expect_bare("barrier");
    MPI_Ibarrier(WORLD, &request);
    wait_for_request();

    BOTH(MPI_Reduce, MPI_Ireduce, "reduce", 2, "i32", ROOT, in, out, 2, MPI_INT, MPI_MAX, ROOT, WORLD);
    BOTH(MPI_Allreduce, MPI_Iallreduce, "all_reduce", 3, "i32", NO_PEER, in, out, 3, MPI_INT, MPI_SUM, WORLD);
    CHECK(out[0] == 0 + 1 + 2 + 3);
    BOTH(MPI_Scan, MPI_Iscan, "scan", 4, "i32", NO_PEER, in, out, 4, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Exscan, MPI_Iexscan, "exclusive_scan", 5, "i32", NO_PEER, in, out, 5, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, "reduce_scatter", 6, "i32", NO_PEER,
         in, out, 6, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Alltoall, MPI_Ialltoall, "all_to_all", 7, "i32", NO_PEER, in, 7, MPI_INT, out, 7, MPI_INT, WORLD);
    CHECK(out[7 * 3] == 3);
}

/* Ranks describe the same data differently, work in place, and pass rubbish where they may. */
static void collectives_that_only_look_different(void)
{
    int is_root = rank == ROOT;
    MPI_Datatype unused = MPI_DATATYPE_NULL;
    if (rank % 2)
        BOTH(MPI_Bcast, MPI_Ibcast, "broadcast", 16, "derived", ROOT, out, 2, two_ints, ROOT, WORLD);
    else
        BOTH(MPI_Bcast, MPI_Ibcast, "broadcast", 4, "i32", ROOT, out, 4, MPI_INT, ROOT, WORLD);

    if (is_root) {
        BOTH(MPI_Gather, MPI_Igather, "gather", 8, "derived", ROOT, MPI_IN_PLACE, -5, unused, out, 1, two_ints, ROOT, WORLD);
        CHECK(out[2 * 3] == 3);
        BOTH(MPI_Scatter, MPI_Iscatter, "scatter", 2, "i32", ROOT, in, 2, MPI_INT, MPI_IN_PLACE, -5, unused, ROOT, WORLD);
    } else {
        BOTH(MPI_Gather, MPI_Igather, "gather", 2, "i32", ROOT, in, 2, MPI_INT, NULL, -5, unused, ROOT, WORLD);
        BOTH(MPI_Scatter, MPI_Iscatter, "scatter", 2, "i32", ROOT, NULL, -5, unused, out, 2, MPI_INT, ROOT, WORLD);
    }
    BOTH(MPI_Allgather, MPI_Iallgather, "all_gather", 3, "i32", NO_PEER, MPI_IN_PLACE, 0, unused, out, 3, MPI_INT, WORLD);
}

static void collectives_with_shares(void)
{
    Count shares[RANKS] = {1, 2, 3, 4}, own[RANKS], *rubbish = (Count *)8;
    Offset offsets[RANKS] = {0, 8, 16, 24}, byte_offsets[RANKS] = {0, 32, 64, 96};
    MPI_Datatype types[RANKS];
    for (int peer = 0; peer < RANKS; peer++)
        own[peer] = rank + 1, types[peer] = MPI_INT;
    Count *at_root = rank == ROOT ? shares : rubbish;

    BOTH(MPI_Gatherv, MPI_Igatherv, "gather_v", rank + 1, "i32", ROOT,
         in, rank + 1, MPI_INT, out, at_root, offsets, MPI_INT, ROOT, WORLD);
    BOTH(MPI_Scatterv, MPI_Iscatterv, "scatter_v", rank + 1, "i32", ROOT,
         in, at_root, offsets, MPI_INT, out, rank + 1, MPI_INT, ROOT, WORLD);
    BOTH(MPI_Allgatherv, MPI_Iallgatherv, "all_gather_v", rank + 1, "i32", NO_PEER,
         MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, shares, offsets, MPI_INT, WORLD);
    BOTH(MPI_Reduce_scatter, MPI_Ireduce_scatter, "reduce_scatter_v", rank + 1, "i32", NO_PEER,
         in, out, shares, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Alltoallv, MPI_Ialltoallv, "all_to_all_v", 0, "none", NO_PEER,
         in, shares, offsets, MPI_INT, out, own, offsets, MPI_INT, WORLD);
    BOTH(MPI_Alltoallw, MPI_Ialltoallw, "all_to_all_w", 0, "none", NO_PEER,
         in, shares, byte_offsets, types, out, own, byte_offsets, types, WORLD);
    CHECK(out[24] == 3);
}

static void neighbor_collectives(MPI_Comm circle)
{
    Count counts[] = {1, 1};
    Offset offsets[] = {0, 1};
    MPI_Aint byte_offsets[] = {0, 4};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    BOTH(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, "neighbor_all_gather", 0, "none", NO_PEER,
         in, 1, MPI_INT, out, 1, MPI_INT, circle);
    BOTH(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, "neighbor_all_to_all", 0, "none", NO_PEER,
         in, 1, MPI_INT, out, 1, MPI_INT, circle);
    BOTH(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, "neighbor_all_gather_v", 0, "none", NO_PEER,
         in, 1, MPI_INT, out, counts, offsets, MPI_INT, circle);
    BOTH(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, "neighbor_all_to_all_v", 0, "none", NO_PEER,
         in, counts, offsets, MPI_INT, out, counts, offsets, MPI_INT, circle);
    BOTH(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, "neighbor_all_to_all_w", 0, "none", NO_PEER,
         in, counts, byte_offsets, types, out, counts, byte_offsets, types, circle);
    CHECK(out[0] == previous && out[1] == next);
}

/* Posts a receive that is larger than its message, and makes sure that it is there for a ready send. */
static MPI_Request post_receive(void)
{
    MPI_Request receive;
    expect("recv", 10, "i32", previous);
    SIZED(MPI_Irecv)(out, 10, MPI_INT, previous, 1, WORLD, &receive);
    expect_bare("barrier");
    MPI_Barrier(WORLD);
    return receive;
}

#define SEND_MODE(op, blocking, immediate, persistent)                                    \
    for (int form = 0; form < 3; form++) {                                                \
        MPI_Request receive = post_receive();                                             \
        expect(op, 2, "i32", next);                                                       \
        if (form == 0)                                                                    \
            SIZED(blocking)(in, 2, MPI_INT, next, 1, WORLD);                              \
        else                                                                              \
            (form == 1 ? SIZED(immediate) : SIZED(persistent))(in, 2, MPI_INT, next, 1, WORLD, &request); \
        if (form == 2)                                                                    \
            MPI_Start(&request);                                                          \
        if (form > 0)                                                                     \
            wait_for_request();                                                           \
        if (form == 2)                                                                    \
            MPI_Request_free(&request);                                                   \
        request = receive;                                                                \
        wait_for_request();                                                               \
        CHECK(out[0] == previous);                                                        \
    }

static void send_modes(void)
{
    static char buffer[1 << 16];
    MPI_Buffer_attach(buffer, sizeof buffer);
    SEND_MODE("send", MPI_Send, MPI_Isend, MPI_Send_init)
    SEND_MODE("synchronous_send", MPI_Ssend, MPI_Issend, MPI_Ssend_init)
    SEND_MODE("buffered_send", MPI_Bsend, MPI_Ibsend, MPI_Bsend_init)
    SEND_MODE("ready_send", MPI_Rsend, MPI_Irsend, MPI_Rsend_init)
}

static void expect_exchange(int received)
{
    expect("send", 2, "i32", next);
    expect("recv", received, "i32", previous);
}

static void exchanges(void)
{
    expect_exchange(3);
    SIZED(MPI_Sendrecv)(in, 2, MPI_INT, next, 2, out, 3, MPI_INT, previous, 2, WORLD, &status);
    expect_exchange(2);
    SIZED(MPI_Sendrecv_replace)(out, 2, MPI_INT, next, 2, previous, 2, WORLD, &status);
    CHECK(out[0] == (rank + 2) % RANKS);
#if MPI_VERSION >= 4
    expect_exchange(3);
    SIZED(MPI_Isendrecv)(in, 2, MPI_INT, next, 2, out, 3, MPI_INT, previous, 2, WORLD, &request);
    wait_for_request();
    expect_exchange(2);
    SIZED(MPI_Isendrecv_replace)(out, 2, MPI_INT, next, 2, previous, 2, WORLD, &request);
    wait_for_request();
#endif
    expect("send", 0, "none", NO_PEER);
    SIZED(MPI_Send)(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

static void send_next(int tag)
{
    expect("send", 1, "i32", next);
    MPI_Send(in, 1, MPI_INT, next, tag, WORLD);
}

static void probes_and_wildcards(void)
{
    MPI_Message message;
    int found = 0;
    send_next(3);
    expect("probe", 0, "none", previous);
    MPI_Probe(MPI_ANY_SOURCE, 3, WORLD, &status);
    expect("probe", 0, "none", previous);
    MPI_Iprobe(previous, 3, WORLD, &found, &status);
    /* Without a status, nobody learns whose message it was. */
    expect("recv", 4, "i32", ANY);
    SIZED(MPI_Recv)(out, 4, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, MPI_STATUS_IGNORE);

    send_next(4);
    expect("matching_probe", 0, "none", previous);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
    expect("matched_recv", 4, "i32", previous);
    SIZED(MPI_Mrecv)(out, 4, MPI_INT, &message, &status);

    send_next(5);
    for (found = 0; !found;)
        MPI_Improbe(previous, 5, WORLD, &found, &message, &status);
    expect("matching_probe", 0, "none", previous);
    expect("matched_recv", 4, "i32", previous);
    SIZED(MPI_Imrecv)(out, 4, MPI_INT, &message, &request);
    wait_for_request();

    expect("recv", 1, "i32", previous);
    MPI_Irecv(out, 1, MPI_INT, previous, 99, WORLD, &request);
    /* None of these polls takes a slot. */
    for (int poll = 0; poll < 2000; poll++) {
        MPI_Test(&request, &found, &status);
        MPI_Iprobe(previous, 99, WORLD, &found, &status);
    }
    expect_bare("cancel");
    MPI_Cancel(&request);
    wait_for_request();
}

/* Ends a batch of messages with each of the wait and test calls. Small sends finish at once, and so
 * share one handle. */
static void completions(void)
{
    enum { HALF = 3, ALL = 2 * HALF, WAYS = 8 };
    MPI_Request requests[ALL];
    MPI_Status statuses[ALL];
    int indexes[ALL];
    for (int way = 0; way < WAYS; way++) {
        for (int i = 0; i < HALF; i++) {
            expect("recv", 1, "i32", previous);
            SIZED(MPI_Recv_init)(out + i, 1, MPI_INT, way ? previous : MPI_ANY_SOURCE, 10 + way, WORLD, &requests[i]);
        }
        MPI_Startall(HALF, requests);
        for (int i = HALF; i < ALL; i++) {
            expect("send", 1, "i32", next);
            MPI_Isend(in, 1, MPI_INT, next, 10 + way, WORLD, &requests[i]);
        }
        /* How many calls these take varies, so the test passes over their events. */
        fputs("any number of waits\n", expected);
        for (int done = 0, flag, count; done < ALL;) {
            switch (way) {
            case 0: MPI_Waitall(ALL, requests, statuses), done = ALL; break;
            case 1: MPI_Waitany(ALL, requests, indexes, statuses), done++; break;
            case 2: MPI_Waitsome(ALL, requests, &count, indexes, statuses), done += count; break;
            case 3: MPI_Test(&requests[done], &flag, statuses), done += flag; break;
            case 4: MPI_Testall(ALL, requests, &flag, statuses), done += flag * ALL; break;
            case 5: MPI_Testany(ALL, requests, indexes, &flag, statuses), done += flag; break;
            case 6: MPI_Testsome(ALL, requests, &count, indexes, statuses), done += count; break;
            default:
                MPI_Request_get_status(requests[done], &flag, statuses);
                if (flag)
                    MPI_Wait(&requests[done++], statuses);
            }
        }
        for (int i = 0; i < HALF; i++)
            MPI_Request_free(&requests[i]);
    }
}

/* Names a new communicator for the test, uses it and frees it. */
static void use(const char *made_by, const char *name, MPI_Comm comm)
{
    expect_bare(made_by);
    if (comm == MPI_COMM_NULL)
        return;
    MPI_Comm_set_name(comm, name);
    expect_bare("barrier");
    MPI_Barrier(comm);
    expect_bare("comm_destroy");
    MPI_Comm_free(&comm);
}

static void communicators(void)
{
    MPI_Comm comm, grid;
    MPI_Comm_dup(WORLD, &comm), use("comm_dup", "dup", comm);
    MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &comm), use("comm_dup", "dup_with_info", comm);
    MPI_Comm_split(WORLD, rank ? rank % 2 : MPI_UNDEFINED, -rank, &comm), use("comm_split", "split", comm);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm), use("comm_split", "shared", comm);
    for (int form = 0; form < (MPI_VERSION >= 4 ? 2 : 1); form++) {
        if (form == 0)
            MPI_Comm_idup(WORLD, &comm, &request);
#if MPI_VERSION >= 4
        else
            MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &comm, &request);
#endif
        expect_bare("comm_dup");
        wait_for_request();
        expect_bare("comm_destroy");
        MPI_Comm_disconnect(&comm);
    }

    MPI_Group world, half;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){rank / 2 * 2, rank / 2 * 2 + 1}, &half);
    MPI_Comm_create(WORLD, half, &comm), use("comm_create", "create", comm);
    /* The lower half makes one more than the upper. */
    for (int made = rank / 2; made < 2; made++)
        MPI_Comm_create_group(WORLD, half, 5, &comm), use("comm_create_group", "group", comm);

    expect_bare("comm_topology");
    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){0, 0}, 0, &grid);
    MPI_Cart_sub(grid, (int[]){1, 0}, &comm), use("comm_topology", "column", comm);
    MPI_Graph_create(WORLD, 4, (int[]){1, 2, 3, 4}, (int[]){1, 0, 3, 2}, 0, &comm), use("comm_topology", "graph", comm);
    int one = 1;
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &comm), use("comm_topology", "dist", comm);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &comm);
    use("comm_topology", "adjacent", comm);
    expect_bare("comm_topology");
    MPI_Cart_create(WORLD, 1, (int[]){RANKS}, &one, 0, &grid);
    neighbor_collectives(grid);
}

/* Rank 0 against ranks 1 to 3. Across such a communicator, the roots rightly differ. */
static void two_groups(void)
{
    MPI_Comm side, bridge, merged;
    expect_bare("comm_split");
    MPI_Comm_split(WORLD, rank > 0, rank, &side);
    expect_bare("comm_connect");
    MPI_Intercomm_create(side, 0, WORLD, rank ? 0 : 1, 7, &bridge);
    MPI_Comm_set_name(bridge, "bridge");
    expect_bare("broadcast");
    MPI_Bcast(out, 1, MPI_INT, rank == 0 ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, bridge);
    if (rank == 0) {
        expect("send", 1, "i32", 3);
        MPI_Send(in, 1, MPI_INT, 2, 0, bridge);
    } else if (rank == 3) {
        expect("recv", 1, "i32", 0);
        MPI_Recv(out, 1, MPI_INT, 0, 0, bridge, &status);
    }
    MPI_Intercomm_merge(bridge, rank == 0, &merged), use("comm_merge", "merged", merged);
}

/* A call that the library refuses must not shift this rank's numbers. */
static void handled_error(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 3) {
        expect("broadcast", 1, "i32", 77);
        CHECK(MPI_Bcast(out, 1, MPI_INT, 77, WORLD) != MPI_SUCCESS);
    }
    expect_bare("barrier");
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % RANKS, previous = (rank + RANKS - 1) % RANKS;
    for (int i = 0; i < 64; i++)
        in[i] = rank;
    char name[32];
    snprintf(name, sizeof name, "expected-%d", rank);
    CHECK(expected = fopen(name, "w"));
    expect_bare("init");
    MPI_Type_contiguous(2, MPI_INT, &two_ints);
    MPI_Type_commit(&two_ints);

    plain_collectives();
    collectives_that_only_look_different();
    collectives_with_shares();
    send_modes();
    exchanges();
    probes_and_wildcards();
    completions();
    communicators();
    two_groups();
    handled_error();

    MPI_Type_free(&two_ints);
    expect_bare("finalize");
    MPI_Finalize();
    return fclose(expected);
}
