/* Prints what NVIDIA's own library answers, in calls that need no GPU or that fail without one. */
#include <errno.h>
#include <nccl.h>
#include <stdio.h>

#define SHOW(call)                                                \
    do {                                                          \
        errno = 0;                                                \
        int result = call;                                        \
        printf("%s = %d, errno %d\n", #call, result, errno);      \
    } while (0)

int main(void)
{
    int version = 0;
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    SHOW(ncclGetVersion(&version));
    printf("version %d\n", version);
    SHOW(ncclGetUniqueId(&id));
    SHOW(ncclCommInitRank(&comm, 1, id, 5));
    SHOW(ncclGroupEnd());
    SHOW(ncclBcast(NULL, 3, ncclInt32, 0, NULL, NULL));
    SHOW(ncclAllGatherConfig(NULL, NULL, 5, ncclHalf, NULL, NULL, &config));
    SHOW(ncclAllReduce(NULL, NULL, 4, ncclFloat, ncclSum, NULL, NULL));
    SHOW(ncclCommInitRank(&comm, 1, id, 0));
}
