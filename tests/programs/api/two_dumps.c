/* Asks for a dump while an earlier one is being written, and ends the moment that the call returns.
 * Link with -rdynamic, so that the tracer calls this mkdir. */
#define COLLTRACE_OPTIONAL
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/stat.h>

#include "../check.h"
#include "colltrace.h"

static sem_t dump_has_begun;

/* A slow file server. */
int mkdir(const char *path, mode_t mode)
{
    if (!strcmp(strrchr(path, '/'), "/dumps"))
        sem_post(&dump_has_begun), usleep(200 * 1000);
    return mkdirat(AT_FDCWD, path, mode);
}

static void *dump(void *unused)
{
    colltrace_dump();
    return unused;
}

int main(void)
{
    pthread_t thread;
    CHECK(!sem_init(&dump_has_begun, 0, 0));
    colltrace_comm_info alone = {.struct_size = sizeof alone, .size = 1, .id = "id", .id_size = 2};
    CHECK(colltrace_comm_register(&alone));
    colltrace_step(1);
    CHECK(!pthread_create(&thread, NULL, dump, NULL) && !sem_wait(&dump_has_begun));
    colltrace_step(2);
    colltrace_dump();
    _exit(0);
}
