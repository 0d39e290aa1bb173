/* Cambricon's CNCL. */
#include "../cncl.h"
#include "numbers.h"

enum { CNCL_SUCCESS = 0, CNCL_BAD_ARGUMENTS = 0x07, CNCL_ASYNC_ERROR = 0x16 };

static const TypeNumber TYPES[] = {
    {0x10, ncclFloat16}, {0x11, ncclBfloat16}, {0x12, ncclFloat32},
    {0x20, ncclInt8},    {0x21, simInt16},     {0x22, ncclInt32},   {0x23, ncclInt64},
    {0x30, ncclUint8},   {0x31, simUint16},    {0x32, ncclUint32},  {0x33, ncclUint64},
};

static int own_result(ncclResult_t result)
{
    return result == ncclSuccess ? CNCL_SUCCESS : CNCL_BAD_ARGUMENTS;
}

#define FORWARD(name, parameters, arguments) \
    int cncl##name parameters { return own_result(sim##name arguments); }

CNCL_CALLS(FORWARD)

int cnclBcast(BCAST_PARAMETERS)
{
    return own_result(simBroadcast(buffer, buffer, count, TYPE(type), root, comm, stream));
}

int cnclAlltoAllv(const void **send, uint32_t *send_counts, int *send_types, void **recv,
                  uint32_t *recv_counts, int *recv_types, QUEUE_PARAMETERS)
{
    int nranks;
    Block sends[MAX_RANKS], receives[MAX_RANKS];
    if (simCommCount(comm, &nranks) != ncclSuccess)
        return CNCL_BAD_ARGUMENTS;
    for (int peer = 0; peer < nranks; peer++) {
        if (TYPE(send_types[peer]) < 0 || TYPE(recv_types[peer]) < 0)
            return CNCL_BAD_ARGUMENTS;
        sends[peer] = sim_block(send[peer], 0, send_counts[peer], TYPE(send_types[peer]));
        receives[peer] = sim_block(recv[peer], 0, recv_counts[peer], TYPE(recv_types[peer]));
    }
    return own_result(sim_exchange(sends, receives, comm, stream));
}

int cnclGetLibVersion(int *major, int *minor, int *patch)
{
    *major = 1, *minor = 25, *patch = 0;
    return CNCL_SUCCESS;
}

int cnclGetCliqueId(cnclCliqueId *id)
{
    id->hash = sim_name_random();
    sim_id_from_name(id->hash, id->data, sizeof id->data);
    return CNCL_SUCCESS;
}

/* The hash is not read, since some callers send only the data to the other ranks. */
int cnclInitComms(ncclComm_t *out, int count, const int *devices, const int *ranks, int nranks,
                  cnclCliqueId *id)
{
    uint64_t name = sim_name_random();
    if (id ? sim_id_to_name(id->data, sizeof id->data, &name) != ncclSuccess : count != nranks)
        return CNCL_BAD_ARGUMENTS;
    simGroupStart();
    for (int i = 0; i < count; i++)
        sim_join(&out[i], name, nranks, ranks[i], devices[i]);
    return own_result(simGroupEnd());
}

int cnclDestroyComms(ncclComm_t *comms, int count)
{
    for (int i = 0; i < count; i++) {
        if (simCommDestroy(comms[i]) != ncclSuccess)
            return CNCL_BAD_ARGUMENTS;
    }
    return CNCL_SUCCESS;
}

int cnclFreeComm(ncclComm_t comm)
{
    return own_result(simCommDestroy(comm));
}

int cnclAbortComm(ncclComm_t comm)
{
    return own_result(simCommAbort(comm));
}

int cnclGetCommCount(int *nranks, ncclComm_t comm)
{
    return own_result(simCommCount(comm, nranks));
}

int cnclGetCommRank(int *rank, ncclComm_t comm)
{
    return own_result(simCommUserRank(comm, rank));
}

int cnclGetCommDevice(int *device, ncclComm_t comm)
{
    return own_result(simCommCuDevice(comm, device));
}

int cnclGetCommAsyncError(ncclComm_t comm)
{
    ncclResult_t state;
    if (simCommGetAsyncError(comm, &state) != ncclSuccess)
        return CNCL_BAD_ARGUMENTS;
    return state == ncclSuccess ? CNCL_SUCCESS : CNCL_ASYNC_ERROR;
}
