/* Sends, receives and signals, through the mailbox of each pair of ranks. */
#include "internal.h"

static Mailbox *outbox(const Operation *operation)
{
    const Rendezvous *peers = &operation->task.comm->peers;
    return rendezvous_mailbox(peers, peers->rank, operation->peer);
}

static Mailbox *inbox(const Operation *operation)
{
    const Rendezvous *peers = &operation->task.comm->peers;
    return rendezvous_mailbox(peers, operation->peer, peers->rank);
}

static size_t next_chunk_bytes(const Operation *operation)
{
    size_t total = operation->signature.count * sim_datatype_size(operation->signature.type);
    size_t left = total - operation->bytes_moved;
    return left < MAILBOX_BYTES ? left : MAILBOX_BYTES;
}

/* Ends only when the last chunk has been taken, so that an unmatched send of any size hangs. */
static Progress step_send(Operation *operation)
{
    Mailbox *mailbox = outbox(operation);
    if (mailbox->full)
        return WAITING;
    size_t bytes = next_chunk_bytes(operation);
    if (bytes == 0)
        return DONE;
    mailbox->count = operation->signature.count;
    mailbox->type = operation->signature.type;
    memcpy(mailbox->chunk, operation->send + operation->bytes_moved, bytes);
    operation->bytes_moved += bytes;
    mailbox->full = true;
    return MOVED;
}

static Progress step_receive(Operation *operation)
{
    Mailbox *mailbox = inbox(operation);
    if (!mailbox->full || mailbox->count != operation->signature.count ||
        mailbox->type != operation->signature.type)
        return WAITING;
    size_t bytes = next_chunk_bytes(operation);
    memcpy(operation->recv + operation->bytes_moved, mailbox->chunk, bytes);
    operation->bytes_moved += bytes;
    mailbox->full = false;
    return next_chunk_bytes(operation) == 0 ? DONE : MOVED;
}

static Progress step_signal(Operation *operation)
{
    outbox(operation)->signals++;
    return DONE;
}

static Progress step_wait_signal(Operation *operation)
{
    Mailbox *mailbox = inbox(operation);
    if (mailbox->signals < operation->signature.count)
        return WAITING;
    mailbox->signals -= operation->signature.count;
    return DONE;
}

static ncclResult_t submit_transfer(const Operation *operation, ncclComm_t comm)
{
    TRY(operation_check(operation, comm));
    if (operation->signature.count == 0)
        return ncclSuccess;
    if (!operation->send && !operation->recv)
        return refuse(ncclInvalidArgument, "null buffer");
    operation_add(operation, comm);
    return group_submit();
}

ncclResult_t simSend(const void *buffer, size_t count, ncclDataType_t type, int peer,
                     ncclComm_t comm, cudaStream_t stream)
{
    Operation operation = {.step = step_send,
                           .signature = {.kind = SEND, .count = count, .type = type},
                           .send = buffer,
                           .peer = peer,
                           .stream = stream};
    lock();
    return group_unlock_with(submit_transfer(&operation, comm));
}

ncclResult_t simRecv(void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                     cudaStream_t stream)
{
    Operation operation = {.step = step_receive,
                           .signature = {.kind = RECEIVE, .count = count, .type = type},
                           .recv = buffer,
                           .peer = peer,
                           .stream = stream};
    lock();
    return group_unlock_with(submit_transfer(&operation, comm));
}

static ncclResult_t check_signal(const Operation *operation, int index, int context,
                                 ncclComm_t comm)
{
    TRY(operation_check(operation, comm));
    if (index != 0 || context != 0)
        return refuse(ncclInvalidArgument, "the signal index and context must be 0");
    return ncclSuccess;
}

static ncclResult_t submit_signal(Signature signature, int peer, int index, int context,
                                  unsigned flags, ncclComm_t comm, cudaStream_t stream)
{
    Operation operation = {
        .step = step_signal, .signature = signature, .peer = peer, .stream = stream};
    TRY(check_signal(&operation, index, context, comm));
    if (flags != 0)
        return refuse(ncclInvalidArgument, "unknown flags");
    operation_add(&operation, comm);
    return group_submit();
}

ncclResult_t simPutSignal(const void *buffer, size_t count, ncclDataType_t type, int peer,
                          ncclWindow_t window, size_t offset, int index, int context,
                          unsigned flags, ncclComm_t comm, cudaStream_t stream)
{
    (void)offset;
    Signature signature = {.kind = SIGNAL, .count = count, .type = type};
    lock();
    if (!window || (!buffer && count > 0))
        return group_unlock_with(refuse(ncclInvalidArgument, "null window or buffer"));
    return group_unlock_with(submit_signal(signature, peer, index, context, flags, comm, stream));
}

ncclResult_t simSignal(int peer, int index, int context, unsigned flags, ncclComm_t comm,
                       cudaStream_t stream)
{
    Signature signature = {.kind = SIGNAL};
    lock();
    return group_unlock_with(submit_signal(signature, peer, index, context, flags, comm, stream));
}

static Operation wait_operation(const ncclWaitSignalDesc_t *wait, cudaStream_t stream)
{
    return (Operation){.step = step_wait_signal,
                       .signature = {.kind = WAIT_SIGNAL, .count = wait->opCnt},
                       .peer = wait->peer,
                       .stream = stream};
}

static ncclResult_t submit_waits(int wait_count, const ncclWaitSignalDesc_t *waits, ncclComm_t comm,
                                 cudaStream_t stream)
{
    if (!waits || wait_count < 1)
        return refuse(ncclInvalidArgument, "nothing to wait for");
    for (int i = 0; i < wait_count; i++) {
        if (waits[i].opCnt < 1)
            return refuse(ncclInvalidArgument, "nothing to wait for");
        Operation operation = wait_operation(&waits[i], stream);
        TRY(check_signal(&operation, waits[i].sigIdx, waits[i].ctx, comm));
    }
    for (int i = 0; i < wait_count; i++) {
        Operation operation = wait_operation(&waits[i], stream);
        operation_add(&operation, comm);
    }
    return group_submit();
}

ncclResult_t simWaitSignal(int wait_count, ncclWaitSignalDesc_t *waits, ncclComm_t comm,
                           cudaStream_t stream)
{
    lock();
    return group_unlock_with(submit_waits(wait_count, waits, comm, stream));
}
