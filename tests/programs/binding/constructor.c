/* A plugin that makes its calls while the loader is locked: from its constructor, where it then stays
 * until standard input closes, and from a thread that its destructor waits for. */
#include <pthread.h>
#include <stdio.h>

int ncclAllReduce(void *, void *, unsigned long, int, int, void *, void *);
int ncclBcast(void (*)(void), unsigned long, int, int, void *, void *);

static void nothing(void) {}

static void *broadcast(void *unused)
{
    ncclBcast(nothing, 2, 7, 0, NULL, NULL);
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    int mark;
    puts("constructor");
    ncclAllReduce(&mark, NULL, 1, 7, 0, NULL, NULL);
    while (getchar() != EOF)
        ;
}

__attribute__((destructor)) static void stop(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, broadcast, NULL);
    pthread_join(thread, NULL);
    puts("destructor");
}
