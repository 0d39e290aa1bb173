/* Just enough of NCCL for one rank. With -DncclAllReduce=..., it passes for another library. */
typedef struct {
    char bytes[128];
} Id;

int ncclCommInitRank(void **comm, int size, Id id, int rank)
{
    static int only;
    (void)size, (void)id, (void)rank;
    *comm = &only;
    return 0;
}

int ncclAllReduce(void)
{
    return 0;
}
