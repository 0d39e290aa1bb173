/* The process-wide lock, the clock, and failure reports. */
#include "internal.h"

#include <stdio.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void lock(void)
{
    pthread_mutex_lock(&mutex);
}

void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* A forked child must not inherit the lock from a thread that it does not have. */
__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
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
        fprintf(stderr, "simulator: %s\n", reason);
    return result;
}

void sim_forbid(const char *what)
{
    fprintf(stderr, "simulator: forbidden: %s\n", what);
    abort();
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "simulator: %s\n", reason);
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
    pthread_setname_np(thread, "simulator");
    pthread_detach(thread);
}
