/* One copy of a library with two of NCCL's names. It answers with its own -DMARK. */
int ncclAllReduce(void *send, void *recv, unsigned long count, int type, int op, void *comm, void *stream)
{
    (void)recv, (void)count, (void)type, (void)op, (void)comm, (void)stream;
    *(int *)send = MARK;
    return 0;
}

/* Calls its argument, which may throw. */
int ncclBcast(void (*callback)(void))
{
    callback();
    return 0;
}
