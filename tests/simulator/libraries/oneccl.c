/* Intel's oneCCL C API. With a null stream a call blocks until it is done, as it does on a CPU. */
#include "../core/core.h"

enum { ONECCL_VERSION = 20220200, ONECCL_ERROR = 1, ONECCL_NOT_IMPLEMENTED = 12 };

typedef struct {
    char bytes[4096];
} UniqueId;

static _Thread_local int depth;
static _Thread_local bool has_blocking_work;

#define TYPE(type) ((unsigned)(type) <= ncclBfloat16 ? (int)(type) : -1)
#define OP(op) (op)

/* The numbers are NCCL's only as far as "invalid usage". */
static int own_result(ncclResult_t result)
{
    return result <= ncclInvalidUsage ? (int)result : ONECCL_ERROR;
}

static int finish_blocking_work(ncclResult_t result)
{
    if (depth == 0 && has_blocking_work) {
        has_blocking_work = false;
        sim_stream_synchronize(NULL);
    }
    return own_result(result);
}

static int issued(ncclResult_t result, cudaStream_t stream)
{
    has_blocking_work |= !stream;
    return finish_blocking_work(result);
}

#define OPERATION(name, parameters, arguments) \
    int oneccl##name parameters { return issued(sim##name arguments, stream); }

BASIC_OPERATIONS(OPERATION)
SHAPED(OPERATION, Scatter, ROOTED)

int onecclAllToAll(PLAIN_PARAMETERS)
{
    return issued(simAlltoAll(PLAIN_ARGUMENTS), stream);
}

int onecclAllToAllV(const void *send, const size_t *send_counts, void *recv,
                    const size_t *recv_counts, ncclDataType_t type, QUEUE_PARAMETERS)
{
    Layout from = {send, send_counts, NULL, TYPE(type)}, to = {recv, recv_counts, NULL, TYPE(type)};
    return issued(sim_all_to_all_v(from, to, comm, stream), stream);
}

int onecclGroupStart(void)
{
    depth++;
    return own_result(simGroupStart());
}

int onecclGroupEnd(void)
{
    if (depth > 0)
        depth--;
    return finish_blocking_work(simGroupEnd());
}

int onecclGetVersion(int *version)
{
    *version = ONECCL_VERSION;
    return ncclSuccess;
}

int onecclGetUniqueId(UniqueId *id)
{
    sim_id_from_name(sim_name_random(), id, sizeof *id);
    return ncclSuccess;
}

/* A configuration starts as NCCL's does. It is checked and has no effect. */
static ncclResult_t check_config(const ncclConfig_t *config)
{
    return !config || config->magic == NCCL_API_MAGIC ? ncclSuccess : ncclInvalidArgument;
}

static ncclResult_t init_rank(ncclComm_t *out, size_t nranks, const UniqueId *id, int rank,
                              const ncclConfig_t *config)
{
    uint64_t name;
    TRY(check_config(config));
    TRY(sim_id_to_name(id, sizeof *id, &name));
    if (nranks > MAX_RANKS)
        return ncclInvalidArgument;
    return sim_join(out, name, nranks, rank, sim_current_device());
}

int onecclCommInitRank(ncclComm_t *out, size_t nranks, UniqueId id, int rank)
{
    return own_result(init_rank(out, nranks, &id, rank, NULL));
}

int onecclCommInitRankConfig(ncclComm_t *out, size_t nranks, UniqueId id, int rank,
                             const ncclConfig_t *config)
{
    return own_result(init_rank(out, nranks, &id, rank, config));
}

int onecclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *out, ncclConfig_t *config)
{
    TRY(check_config(config));
    if (key < 0) /* Unlike NCCL, the real library refuses these. */
        return ncclInvalidArgument;
    return own_result(simCommSplit(parent, color, key, out, NULL));
}

int onecclCommFinalize(ncclComm_t comm)
{
    return own_result(simCommFinalize(comm));
}

int onecclCommDestroy(ncclComm_t comm)
{
    return own_result(simCommDestroy(comm));
}

int onecclCommAbort(ncclComm_t comm)
{
    (void)comm;
    return ONECCL_NOT_IMPLEMENTED;
}

int onecclCommCount(ncclComm_t comm, int *nranks)
{
    return own_result(simCommCount(comm, nranks));
}

int onecclCommUserRank(ncclComm_t comm, int *rank)
{
    return own_result(simCommUserRank(comm, rank));
}

int onecclCommDevice(ncclComm_t comm, int *device)
{
    return own_result(simCommCuDevice(comm, device));
}
