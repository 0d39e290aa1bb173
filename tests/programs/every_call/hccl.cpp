// Every call of Huawei's HCCL.
#include "operations.h"

static const char RANK_TABLE[] = "rank-table.json";

static void destroy(Comm comm)
{
    expect_bare("comm_destroy");
    CHECK(!HcclCommDestroy(comm));
}

static void use(Comm comm, int size, int rank_in_it, const char *start_of_name)
{
    char name[COMM_NAME_MAX_LENGTH];
    CHECK(!HcclGetCommName(comm, name) && !strncmp(name, start_of_name, strlen(start_of_name)));
    try_out(comm, size, rank_in_it);
    destroy(comm);
}

static void even_collectives()
{
    BROADCAST_IN_PLACE(HcclBroadcast);
    SCATTER(HcclScatter);
    // The receiving side counts the same bytes in another type, to tell the two sides apart.
    plan_all_to_all(19);
    RUN(HcclAlltoAll(in, 19, FLOAT, out, 38, HCCL_DATA_TYPE_FP16, world, stream));
    expect_without_data("barrier", 0, NO_PEER, stream);
    RUN(HcclBarrier(world, stream));
}

static void uneven_collectives()
{
    const size_t counts[RANKS] = {6, 9}, offsets[RANKS] = {20, 3};
    write_start("all_gather_v", counts[rank], FLOAT, NO_PEER, NO_REDUCTION);
    write_splits("recv", counts), write_end(stream);
    for (int peer = 0; peer < RANKS; peer++)
        plan_copy(offsets[peer], peer, 0, counts[peer]);
    RUN(HcclAllGatherV(in, counts[rank], out, counts, offsets, FLOAT, world, stream));

    write_start("reduce_scatter_v", counts[rank], FLOAT, NO_PEER, MAX);
    write_splits("send", counts), write_end(stream);
    plan_reduction(MAX, offsets[rank], counts[rank]);
    RUN(HcclReduceScatterV(in, counts, offsets, out, counts[rank], FLOAT, OP(MAX), world, stream));

    Exchange e = plan_all_to_all_v(1);
    for (int peer = 0; peer < RANKS; peer++)
        e.recv_counts[peer] *= 2, e.recv_offsets[peer] *= 2;
    RUN(HcclAlltoAllV(in, e.send_counts, e.send_offsets, FLOAT, out, e.recv_counts, e.recv_offsets,
                      HCCL_DATA_TYPE_FP16, world, stream));

    plan_all_to_all_v(0);
    RUN(HcclAlltoAllVC(in, EXCHANGED, FLOAT, out, FLOAT, world, stream));
}

static void batch()
{
    uint32_t peer = !rank;
    HcclSendRecvItem items[] = {{HCCL_SEND, in, 27 + (size_t)rank, FLOAT, peer},
                                {HCCL_RECV, out, 27 + (size_t)peer, FLOAT, peer}};
    plan_send(items[0].count), plan_recv(items[1].count), expect_group_end(2);
    RUN(HcclBatchSendRecv(items, 2, world, stream));
}

static void from_root_infos()
{
    Comm comm;
    Id ids[2] = {shared_id(), {}};
    HcclCommConfig config = make_config("configured");
    expect_bare("comm_init");
    CHECK(!HcclCommInitRootInfoConfig(RANKS, ids, !rank, &config, &comm));
    use(comm, RANKS, !rank, "configured");

    for (Id &id : ids) {
        CHECK(rank != 0 || !HcclGetRootInfoScalable(&id));
        share(&id);
    }
    config = make_config("scalable");
    expect_bare("comm_init");
    CHECK(!HcclCommInitRootInfoScalable(RANKS, 2, ids, rank, 0, &config, &comm));
    use(comm, RANKS, rank, "scalable");

    // The tracer first meets this one in a collective.
    ids[0] = shared_id();
    CHECK(!HcclCommInitRootInfoInner(RANKS, ids, rank, &comm));
    use(comm, RANKS, rank, "127.0.0.1_");
}

static void from_rank_table()
{
    Comm comm;
    expect_bare("comm_init");
    CHECK(!HcclCommInitClusterInfo(RANK_TABLE, rank, &comm));
    use(comm, RANKS, rank, "hccl_world_group");

    HcclCommConfig config = make_config("table");
    expect_bare("comm_init");
    CHECK(!HcclCommInitClusterInfoConfig(RANK_TABLE, rank, &config, &comm));
    use(comm, RANKS, rank, "table");
}

static void sub_communicators()
{
    Comm comm = nullptr;
    uint32_t reversed[] = {1, 0}, alone[] = {1};
    HcclCommConfig config = make_config("reversed");
    expect_bare("comm_create_group");
    CHECK(!HcclCreateSubCommConfig(&world, RANKS, reversed, 7, !rank, &config, &comm));
    use(comm, RANKS, !rank, "reversed");

    // A rank that is no member may make the call too, and gets nothing.
    config = make_config("");
    expect_bare("comm_create_group");
    if (rank == 0) {
        CHECK(!HcclCreateSubCommConfig(&world, 1, nullptr, 0xFFFFFFFF, 0, &config, &comm));
        return;
    }
    char name[COMM_NAME_MAX_LENGTH];
    CHECK(!HcclCreateSubCommConfig(&world, 1, alone, 8, 0, &config, &comm));
    CHECK(!HcclGetCommName(world, name));
    use(comm, 1, 0, strcat(name, "_sub_8"));
}

static void in_one_process()
{
    Comm all[RANKS];
    int devices[RANKS] = {4, 6};
    Stream streams[RANKS] = {new_stream(devices[0]), new_stream(devices[1])};
    expect_without_data("comm_init", RANKS, NO_PEER, nullptr);
    join_all(all, RANKS, devices);
    try_out_locally(all, streams);
    destroy(all[0]), destroy(all[1]);
    use_device(rank);
}

static void work(int own_rank)
{
    begin(own_rank);
    even_collectives();
    uneven_collectives();
    batch();
    from_root_infos();
    from_rank_table();
    sub_communicators();
    in_one_process();

    CHECK(HcclGetCommConfigCapability() == HCCL_COMM_CONFIG_RESERVED && !async_error(world));
    expect_bare("comm_suspend"), expect_bare("comm_resume");
    CHECK(!HcclCommSuspend(world) && !HcclCommResume(world));
    destroy(world);
}

// The simulator's ranks meet by the table's contents, so no two jobs may have the same.
static void write_rank_table()
{
    FILE *table = fopen(RANK_TABLE, "w");
    CHECK(table);
    fprintf(table, R"({"server_list": [{"server_id": "%d", "device": [)", getpid());
    fputs(R"({"device_id": "0", "rank_id": "0"}, {"device_id": "1", "rank_id": "1"}]}]})", table);
    CHECK(!fclose(table));
}

int main()
{
    write_rank_table();
    return run_job(work);
}
