/* Collectives. Each rank posts its signature and input, waits until all have posted the same
 * signature, and works out its own output. Posts alternate between two sides: a rank can be only
 * one collective ahead of another, so it never overwrites what is still being read. */
#include "internal.h"

static size_t block_bytes(const Signature *signature)
{
    return signature->count * sim_datatype_size(signature->type);
}

static size_t input_bytes(const Signature *signature, int nranks)
{
    Kind kind = signature->kind;
    bool block_per_rank = kind == REDUCE_SCATTER || kind == ALL_TO_ALL || kind == SCATTER;
    return block_bytes(signature) * (block_per_rank ? nranks : 1);
}

static bool has_input(const Signature *signature, int rank)
{
    return rank == signature->root || (signature->kind != BROADCAST && signature->kind != SCATTER);
}

static bool has_output(const Signature *signature, int rank)
{
    return rank == signature->root || (signature->kind != REDUCE && signature->kind != GATHER);
}

static void post(const Operation *operation, const Rendezvous *peers)
{
    const Signature *signature = &operation->signature;
    Seat *seat = rendezvous_seat(peers, peers->rank);
    int side = (seat->collectives_posted + 1) % 2;
    seat->signatures[side] = *signature;
    if (has_input(signature, peers->rank))
        memcpy(rendezvous_staging(peers, peers->rank, side), operation->send,
               input_bytes(signature, peers->nranks));
    seat->collectives_posted++;
}

static bool all_agree(const Signature *mine, const Rendezvous *peers, uint64_t sequence)
{
    for (int rank = 0; rank < peers->nranks; rank++) {
        const Seat *seat = rendezvous_seat(peers, rank);
        if (seat->collectives_posted < sequence)
            return false;
        const Signature *theirs = &seat->signatures[sequence % 2];
        if (theirs->kind != mine->kind || theirs->count != mine->count ||
            theirs->type != mine->type || theirs->op != mine->op || theirs->root != mine->root)
            return false;
    }
    return true;
}

static void write_output(const Operation *operation, const Rendezvous *peers, int side)
{
    const Signature *signature = &operation->signature;
    size_t block = block_bytes(signature);
    size_t offset = input_bytes(signature, peers->nranks) > block ? peers->rank * block : 0;
    const char *inputs[MAX_RANKS];
    for (int rank = 0; rank < peers->nranks; rank++)
        inputs[rank] = rendezvous_staging(peers, rank, side) + offset;

    switch (signature->kind) {
    case ALL_REDUCE:
    case REDUCE:
    case REDUCE_SCATTER:
        datatype_reduce(signature->type, signature->op, inputs, peers->nranks, operation->recv,
                        signature->count);
        break;
    case BROADCAST:
    case SCATTER:
        memcpy(operation->recv, inputs[signature->root], block);
        break;
    default:
        for (int rank = 0; rank < peers->nranks; rank++)
            memcpy(operation->recv + rank * block, inputs[rank], block);
    }
}

static Progress step_slow_link(Operation *operation)
{
    return now_ns() >= operation->end_ns ? DONE : WAITING;
}

static Progress step(Operation *operation)
{
    const Rendezvous *peers = &operation->task.comm->peers;
    if (peers->nranks == 1) {
        memmove(operation->recv, operation->send, block_bytes(&operation->signature));
        return DONE;
    }
    if (!operation->posted) {
        post(operation, peers);
        operation->posted = true;
    }
    uint64_t sequence = rendezvous_seat(peers, peers->rank)->collectives_posted;
    if (!all_agree(&operation->signature, peers, sequence))
        return WAITING;
    if (faults.link_speed > 0)
        operation->end_ns = now_ns() + 1e9 * block_bytes(&operation->signature) / faults.link_speed;
    if (has_output(&operation->signature, peers->rank))
        write_output(operation, peers, sequence % 2);
    operation->step = step_slow_link;
    return step_slow_link(operation);
}

static ncclResult_t submit(const Operation *operation, ncclComm_t comm,
                           const ncclCollConfig_t *config)
{
    const Signature *signature = &operation->signature;
    TRY(operation_check(operation, comm));
    if (config && config->magic != NCCL_API_MAGIC)
        return refuse(ncclInvalidArgument, "the config was not initialized");
    if (signature->kind <= REDUCE_SCATTER && !datatype_can_be_reduced(signature->type))
        return refuse(ncclInvalidArgument, "the datatype cannot be reduced");
    if (signature->count == 0)
        return ncclSuccess;
    if (input_bytes(signature, comm->peers.nranks) > MAX_COLLECTIVE_BYTES)
        return refuse(ncclInvalidArgument, "more data than the simulator allows");
    if ((has_input(signature, comm->peers.rank) && !operation->send) ||
        (has_output(signature, comm->peers.rank) && !operation->recv))
        return refuse(ncclInvalidArgument, "null buffer");
    operation_add(operation, comm);
    return group_submit();
}

static ncclResult_t collective(Signature signature, const void *send, void *recv, ncclComm_t comm,
                               cudaStream_t stream, const ncclCollConfig_t *config)
{
    Operation operation = {
        .step = step, .signature = signature, .send = send, .recv = recv, .stream = stream};
    lock();
    return group_unlock_with(submit(&operation, comm, config));
}

ncclResult_t simAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                          ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = ALL_REDUCE, .count = count, .type = type, .op = op};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simAllReduceConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                                ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                const ncclCollConfig_t *config)
{
    Signature signature = {.kind = ALL_REDUCE, .count = count, .type = type, .op = op};
    return collective(signature, send, recv, comm, stream, config);
}

ncclResult_t simReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                       ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = REDUCE, .count = count, .type = type, .op = op, .root = root};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simReduceConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                             ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream,
                             const ncclCollConfig_t *config)
{
    Signature signature = {.kind = REDUCE, .count = count, .type = type, .op = op, .root = root};
    return collective(signature, send, recv, comm, stream, config);
}

ncclResult_t simReduceScatter(const void *send, void *recv, size_t count, ncclDataType_t type,
                              ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = REDUCE_SCATTER, .count = count, .type = type, .op = op};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simReduceScatterConfig(const void *send, void *recv, size_t count,
                                    ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                    cudaStream_t stream, const ncclCollConfig_t *config)
{
    Signature signature = {.kind = REDUCE_SCATTER, .count = count, .type = type, .op = op};
    return collective(signature, send, recv, comm, stream, config);
}

ncclResult_t simBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type,
                          int root, ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = BROADCAST, .count = count, .type = type, .root = root};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simBroadcastConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                                int root, ncclComm_t comm, cudaStream_t stream,
                                const ncclCollConfig_t *config)
{
    Signature signature = {.kind = BROADCAST, .count = count, .type = type, .root = root};
    return collective(signature, send, recv, comm, stream, config);
}

ncclResult_t simAllGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = ALL_GATHER, .count = count, .type = type};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simAllGatherConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                                ncclComm_t comm, cudaStream_t stream,
                                const ncclCollConfig_t *config)
{
    Signature signature = {.kind = ALL_GATHER, .count = count, .type = type};
    return collective(signature, send, recv, comm, stream, config);
}

ncclResult_t simAlltoAll(const void *send, void *recv, size_t count, ncclDataType_t type,
                         ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = ALL_TO_ALL, .count = count, .type = type};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simAlltoAllConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                               ncclComm_t comm, cudaStream_t stream,
                               const ncclCollConfig_t *config)
{
    Signature signature = {.kind = ALL_TO_ALL, .count = count, .type = type};
    return collective(signature, send, recv, comm, stream, config);
}

ncclResult_t simGather(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                       ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = GATHER, .count = count, .type = type, .root = root};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simGatherConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                             int root, ncclComm_t comm, cudaStream_t stream,
                             const ncclCollConfig_t *config)
{
    Signature signature = {.kind = GATHER, .count = count, .type = type, .root = root};
    return collective(signature, send, recv, comm, stream, config);
}

ncclResult_t simScatter(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream)
{
    Signature signature = {.kind = SCATTER, .count = count, .type = type, .root = root};
    return collective(signature, send, recv, comm, stream, NULL);
}

ncclResult_t simScatterConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                              int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t *config)
{
    Signature signature = {.kind = SCATTER, .count = count, .type = type, .root = root};
    return collective(signature, send, recv, comm, stream, config);
}
