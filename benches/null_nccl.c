/* A library with NCCL's names that does nothing, so that a benchmark times only the tracer. */
#include "simulator.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

ncclResult_t ncclCommInitRank(ncclComm_t *out, int nranks, ncclUniqueId id, int rank)
{
    /* Every handle is a new one, as if the allocator never reused an address. */
    static _Atomic uintptr_t last_handle = 0x10000;
    *out = (ncclComm_t)(last_handle += 64);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) { return ncclSuccess; }

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *buffer, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) { return ncclSuccess; }

ncclResult_t ncclGroupEnd(void) { return ncclSuccess; }
