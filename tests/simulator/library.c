/* The process-wide lock, failure reports, and the calls that need no communicator. */
#include "internal.h"

#include <stdio.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void lock(void)
{
    pthread_mutex_lock(&mutex);
}

void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

ncclResult_t unlock_with(ncclResult_t result)
{
    unlock();
    return result;
}

void await(pthread_cond_t *condition)
{
    pthread_cond_wait(condition, &mutex);
}

ncclResult_t refuse(ncclResult_t result, const char *reason)
{
    if (getenv("NCCL_DEBUG"))
        fprintf(stderr, "NCCL simulator: %s\n", reason);
    return result;
}

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "NCCL simulator: %s\n", reason);
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        give_up("out of memory");
    return memory;
}

void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        give_up("cannot start a thread");
    pthread_setname_np(thread, "nccl-simulator");
    pthread_detach(thread);
}

ncclResult_t ncclGetVersion(int *version)
{
    if (!version)
        return refuse(ncclInvalidArgument, "null result pointer");
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const descriptions[ncclNumResults] = {
        [ncclSuccess] = "success",
        [ncclUnhandledCudaError] = "device error",
        [ncclSystemError] = "system error",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "remote error",
        [ncclInProgress] = "in progress",
        [ncclTimeout] = "timeout",
    };
    return (unsigned)result < ncclNumResults ? descriptions[result] : "unknown result";
}
