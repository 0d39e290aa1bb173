/* What MetaX's MCCL adds to NCCL. */
#include "family.h"

#define TWIN(name, parameters, arguments) \
    ncclResult_t mccl##name##Ext parameters { return sim##name arguments; }

SHAPED(TWIN, AllReduce, REDUCING)
SHAPED(TWIN, ReduceScatter, REDUCING)
SHAPED(TWIN, AllGather, PLAIN)
SHAPED(TWIN, Send, SEND)
SHAPED(TWIN, Recv, RECV)

ncclResult_t mcclAllToAll(PLAIN_PARAMETERS)
{
    return simAlltoAll(PLAIN_ARGUMENTS);
}

ncclResult_t mcclAllToAllv(UNEVEN_PARAMETERS)
{
    return sim_all_to_all_v((Layout){send, send_counts, send_offsets, TYPE(type)},
                            (Layout){recv, recv_counts, recv_offsets, TYPE(type)}, comm, stream);
}

ncclResult_t mcclAllToAlld(SCATTERED_PARAMETERS)
{
    int nranks;
    Block sends[MAX_RANKS], receives[MAX_RANKS];
    TRY(simCommCount(comm, &nranks));
    if (TYPE(type) < 0)
        return ncclInvalidArgument;
    for (int peer = 0; peer < nranks; peer++) {
        sends[peer] = sim_block(send[peer], 0, send_counts[peer], TYPE(type));
        receives[peer] = sim_block(recv[peer], 0, recv_counts[peer], TYPE(type));
    }
    return sim_exchange(sends, receives, comm, stream);
}

ncclResult_t mcclAllToAllExt(PLAIN_PARAMETERS) __attribute__((alias("mcclAllToAll")));
ncclResult_t mcclAllToAllvExt(UNEVEN_PARAMETERS) __attribute__((alias("mcclAllToAllv")));
ncclResult_t mcclAllToAlldExt(SCATTERED_PARAMETERS) __attribute__((alias("mcclAllToAlld")));

/* The virtual id becomes the communicator's device, so that a caller can see that it arrived. */
ncclResult_t mcclCommInitRankMulti(ncclComm_t *out, int nranks, ncclUniqueId id, int rank,
                                   int virtual_id)
{
    uint64_t name;
    TRY(sim_id_to_name(&id, sizeof id, &name));
    return sim_join(out, name, nranks, rank, virtual_id);
}
