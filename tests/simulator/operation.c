/* What all operations share: checks, the way to a stream, and their order on a communicator. */
#include "internal.h"

static bool is_collective(const Operation *operation)
{
    return operation->signature.kind < SEND;
}

static bool compete(const Operation *a, const Operation *b)
{
    if (is_collective(a) && is_collective(b))
        return true;
    return a->signature.kind == b->signature.kind && a->peer == b->peer;
}

/* As in NCCL, a communicator runs its launches in order even when they are on different streams.
 * Within a launch, only operations that use the same shared memory take turns. */
static bool has_turn(const Operation *operation)
{
    const Operation *earlier = TAILQ_FIRST(&operation->task.comm->pending);
    for (; earlier != operation; earlier = TAILQ_NEXT(earlier, pending)) {
        if (earlier->task.launch != operation->task.launch || compete(earlier, operation))
            return false;
    }
    return true;
}

static Progress advance(Task *task)
{
    Operation *operation = (Operation *)task;
    if (comm_cancelled(task->comm))
        return DONE;
    return has_turn(operation) ? operation->step(operation) : WAITING;
}

static void release(Task *task)
{
    if (task->launch != 0)
        TAILQ_REMOVE(&task->comm->pending, (Operation *)task, pending);
    comm_release(task->comm);
    free(task);
}

ncclResult_t operation_check(const Operation *operation, ncclComm_t comm)
{
    const Signature *signature = &operation->signature;
    TRY(comm_check(comm));
    if (comm->state != READY)
        return refuse(ncclInvalidUsage, "the communicator is suspended, finalized or revoked");
    unsigned nranks = comm->peers.nranks;
    if ((unsigned)signature->root >= nranks || (unsigned)operation->peer >= nranks)
        return refuse(ncclInvalidArgument, "root or peer out of range");
    if ((unsigned)signature->type >= ncclNumTypes)
        return refuse(ncclInvalidArgument, "unknown datatype");
    if ((unsigned)signature->op >= ncclNumOps)
        return refuse(ncclInvalidArgument, "unknown reduction");
    if (signature->count > SIZE_MAX / MAX_RANKS / datatype_size(signature->type))
        return refuse(ncclInvalidArgument, "the count overflows");
    return ncclSuccess;
}

void operation_add(const Operation *operation, Communicator *comm)
{
    Operation *copy = allocate(sizeof *copy);
    *copy = *operation;
    copy->task = (Task){.advance = advance, .release = release, .comm = comm_retain(comm)};
    group_add_operation(&copy->task);
}

static Stream *stream_of(const Task *task)
{
    return stream_find(((const Operation *)task)->stream, task->comm->device);
}

ncclResult_t operations_launch(TaskList operations)
{
    static uint64_t launches;
    for (Task *task = operations.first; task; task = task->next) {
        if (!stream_of(task)) {
            tasks_drop(&operations);
            return refuse(ncclInvalidArgument, "no such stream");
        }
    }
    launches++;
    for (Task *task; (task = tasks_pop(&operations));) {
        task->launch = launches;
        TAILQ_INSERT_TAIL(&task->comm->pending, (Operation *)task, pending);
        stream_push(stream_of(task), task);
    }
    return ncclSuccess;
}
