/* Starts the ranks of a job. */
#ifndef RANKS_H
#define RANKS_H

#include <sys/wait.h>

#include "check.h"

/* Runs `work` in a process for each rank, with no launcher's variables. Returns whether all succeeded. */
static inline int run_ranks(int count, void (*work)(int rank))
{
    for (int rank = 0; rank < count; rank++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            work(rank);
            exit(0);
        }
    }
    int all_succeeded = 1;
    for (int status; wait(&status) > 0;)
        all_succeeded &= status == 0;
    return all_succeeded;
}

#endif
