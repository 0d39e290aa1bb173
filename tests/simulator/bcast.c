/* NCCL's ncclBcast calls the public ncclBroadcast, so an interposer is entered twice.
 * Ours has a file to itself so that no compiler can inline that call and bypass the PLT. */
#include "simulator.h"

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}
