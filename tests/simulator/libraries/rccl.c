/* What RCCL adds to NCCL. As in the real library, all-to-all, gather and scatter are made of the
 * public group, send and receive calls, so an interposer is entered again. */
#include "family.h"

static void *element(const void *buffer, size_t offset, ncclDataType_t type)
{
    return (void *)sim_block(buffer, offset, 0, TYPE(type)).start;
}

static ncclResult_t start_group(ncclComm_t comm, int *nranks, int *rank)
{
    TRY(simCommCount(comm, nranks));
    TRY(simCommUserRank(comm, rank));
    return ncclGroupStart();
}

static ncclResult_t all_to_all(PLAIN_PARAMETERS)
{
    int nranks, rank;
    TRY(start_group(comm, &nranks, &rank));
    for (int peer = 0; peer < nranks; peer++) {
        ncclSend(element(send, peer * count, type), count, type, peer, comm, stream);
        ncclRecv(element(recv, peer * count, type), count, type, peer, comm, stream);
    }
    return ncclGroupEnd();
}

static ncclResult_t all_to_all_v(UNEVEN_PARAMETERS)
{
    int nranks, rank;
    TRY(start_group(comm, &nranks, &rank));
    for (int peer = 0; peer < nranks; peer++) {
        void *from = element(send, send_offsets[peer], type);
        void *to = element(recv, recv_offsets[peer], type);
        ncclSend(from, send_counts[peer], type, peer, comm, stream);
        ncclRecv(to, recv_counts[peer], type, peer, comm, stream);
    }
    return ncclGroupEnd();
}

ncclResult_t ncclAllToAll(PLAIN_PARAMETERS) __attribute__((alias("all_to_all")));
ncclResult_t ncclAlltoAll(PLAIN_PARAMETERS) __attribute__((alias("all_to_all")));
ncclResult_t ncclAllToAllv(UNEVEN_PARAMETERS) __attribute__((alias("all_to_all_v")));
ncclResult_t ncclAlltoAllv(UNEVEN_PARAMETERS) __attribute__((alias("all_to_all_v")));

ncclResult_t ncclGather(ROOTED_PARAMETERS)
{
    int nranks, rank;
    TRY(start_group(comm, &nranks, &rank));
    for (int peer = 0; rank == root && peer < nranks; peer++)
        ncclRecv(element(recv, peer * count, type), count, type, peer, comm, stream);
    ncclSend(send, count, type, root, comm, stream);
    return ncclGroupEnd();
}

ncclResult_t ncclScatter(ROOTED_PARAMETERS)
{
    int nranks, rank;
    TRY(start_group(comm, &nranks, &rank));
    for (int peer = 0; rank == root && peer < nranks; peer++)
        ncclSend(element(send, peer * count, type), count, type, peer, comm, stream);
    ncclRecv(recv, count, type, root, comm, stream);
    return ncclGroupEnd();
}

/* Only a bias of zeros is simulated, which is enough to show that the pointer arrived. */
ncclResult_t ncclAllReduceWithBias(REDUCING_PARAMETERS, const void *bias)
{
    if (!bias)
        return ncclInvalidArgument;
    for (size_t at = 0; at < count * sim_datatype_size(TYPE(type)); at++) {
        if (((const char *)bias)[at] != 0)
            return ncclInvalidArgument;
    }
    return simAllReduce(REDUCING_ARGUMENTS);
}
