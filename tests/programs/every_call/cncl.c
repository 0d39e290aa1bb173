/* Every call of Cambricon's CNCL. */
#include "operations.h"

enum { HALF = 0x10 };

static void collectives(void)
{
    BROADCAST(cnclBroadcast);
    BROADCAST_IN_PLACE(cnclBcast);
    ALL_TO_ALL(cnclAlltoAll);

    /* Each block has a type of its own. */
    Exchange e = plan_all_to_all_v(1);
    const void *from[] = {in + e.send_offsets[0], in + e.send_offsets[1]};
    void *to[] = {out + e.recv_offsets[0], out + e.recv_offsets[1]};
    uint32_t send_counts[] = {e.send_counts[0], 2 * e.send_counts[1]};
    uint32_t recv_counts[] = {4 * e.recv_counts[0], e.recv_counts[1]};
    int send_types[] = {FLOAT, HALF}, recv_types[] = {BYTE, FLOAT};
    RUN(cnclAlltoAllv(from, send_counts, send_types, to, recv_counts, recv_types, world, stream));
}

/* Some callers send only the id's data to the other ranks, and not its hash. */
static void from_part_of_an_id(void)
{
    Id id = shared_id();
    if (rank != 0)
        id.hash = 0;
    expect_bare("comm_init");
    Comm comm = join(&id, RANKS, rank);
    try_out(comm, RANKS, rank);
    expect_bare("comm_abort");
    CHECK(!cnclAbortComm(comm));
}

static void in_one_process(void)
{
    Comm all[RANKS];
    int devices[RANKS] = {4, 6}, ranks[RANKS] = {0, 1}, device;
    Stream streams[RANKS] = {new_stream(devices[0]), new_stream(devices[1])};
    expect_bare("comm_init"), expect_bare("comm_init");
    CHECK(!cnclInitComms(all, RANKS, devices, ranks, RANKS, NULL));
    CHECK(!cnclGetCommDevice(&device, all[1]) && device == devices[1]);
    try_out_locally(all, streams);
    expect_bare("comm_destroy"), expect_bare("comm_destroy");
    CHECK(!cnclDestroyComms(all, RANKS));
}

static void work(int own_rank)
{
    begin(own_rank);
    collectives();
    from_part_of_an_id();
    in_one_process();

    int major, minor, patch;
    CHECK(!cnclGetLibVersion(&major, &minor, &patch) && major == 1 && minor == 25 && patch == 0);
    CHECK(!cnclGetCommAsyncError(world));
    expect_bare("comm_destroy");
    CHECK(!cnclFreeComm(world));
}

int main(void) { return run_job(work); }
