/* Threads make, use and destroy communicators on a library that does nothing:
 *
 *   soak CALLS COMMUNICATORS
 *
 * It prints its resident KiB and its open files after a tenth of that work, and after all of it. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "check.h"
#include "simulator.h"

enum { THREADS = 4, GROUP = 8, SAMPLES = 100 };

static long calls_on_each;
static atomic_long communicators_left, made;

static void *work(void *stream)
{
    while (communicators_left-- > 0) {
        ncclUniqueId id = {{0}};
        memcpy(id.internal, &(long){++made}, sizeof(long));
        ncclComm_t comm;
        CHECK(!ncclCommInitRank(&comm, GROUP, id, 0));
        for (long call = 0; call < calls_on_each; call += 2 * GROUP) {
            for (int i = 0; i < GROUP; i++)
                CHECK(!ncclAllReduce(NULL, NULL, 1 + call % 64, ncclFloat32, ncclSum, comm, stream));
            CHECK(!ncclGroupStart());
            for (int peer = 0; peer < GROUP; peer++)
                CHECK(!ncclSend(NULL, 1, ncclFloat32, peer, comm, stream));
            CHECK(!ncclGroupEnd());
        }
        CHECK(!ncclCommDestroy(comm));
    }
    return NULL;
}

static long resident_kib(void)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(fscanf(statm, "%*d %ld", &pages) == 1 && !fclose(statm));
    return pages * sysconf(_SC_PAGESIZE) / 1024;
}

static long open_files(void)
{
    long count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* A dump in progress holds more for a moment. */
static long least(long (*measure)(void))
{
    long least = LONG_MAX;
    for (int sample = 0; sample < SAMPLES; sample++, usleep(2000)) {
        long now = measure();
        least = now < least ? now : least;
    }
    return least;
}

static void stage(long communicators)
{
    pthread_t threads[THREADS];
    communicators_left = communicators;
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, work, (void *)(0x1000 + i)));
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_join(threads[i], NULL));
    printf("%ld %ld\n", least(resident_kib), least(open_files));
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    long communicators = atol(argv[2]);
    calls_on_each = atol(argv[1]) / communicators;
    stage(communicators / 10);
    stage(communicators - communicators / 10);
}
