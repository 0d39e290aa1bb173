/* Lists of tasks, and the loop that polls them. */
#include "internal.h"

#include <sched.h>
#include <time.h>

enum { YIELDS = 16, SHORTEST_SLEEP_NS = 20 * 1000, LONGEST_SLEEP_NS = 10 * 1000 * 1000 };

typedef struct {
    int yields;
    long sleep_ns;
} Backoff;

static const Backoff EAGER = {YIELDS, SHORTEST_SLEEP_NS};

/* Sleeps grow slowly, so polling adds little to a short wait and a hang costs almost no CPU. */
static void back_off(Backoff *backoff)
{
    unlock();
    if (backoff->yields > 0) {
        backoff->yields--;
        sched_yield();
    } else {
        nanosleep(&(struct timespec){.tv_nsec = backoff->sleep_ns}, NULL);
        if (backoff->sleep_ns < LONGEST_SLEEP_NS)
            backoff->sleep_ns += backoff->sleep_ns / 16;
    }
    lock();
}

void tasks_push(TaskList *list, Task *task)
{
    task->next = NULL;
    if (list->first)
        list->last->next = task;
    else
        list->first = task;
    list->last = task;
}

Task *tasks_pop(TaskList *list)
{
    Task *task = list->first;
    if (task)
        list->first = task->next;
    return task;
}

void tasks_drop(TaskList *list)
{
    for (Task *task; (task = tasks_pop(list));)
        task->release(task);
}

ncclResult_t tasks_run(TaskList list)
{
    Backoff backoff = EAGER;
    for (;;) {
        TaskList unfinished = {0};
        for (Task *task; (task = tasks_pop(&list));) {
            bool is_on_stream = task->launch != 0;
            Progress progress = is_on_stream && faults.is_frozen ? WAITING : task->advance(task);
            if (progress != WAITING)
                backoff = EAGER;
            if (progress != DONE) {
                tasks_push(&unfinished, task);
                continue;
            }
            ncclResult_t result = task->result;
            task->release(task);
            if (result != ncclSuccess) {
                tasks_drop(&unfinished);
                tasks_drop(&list);
                return result;
            }
        }
        if (!unfinished.first)
            return ncclSuccess;
        list = unfinished;
        back_off(&backoff);
    }
}
