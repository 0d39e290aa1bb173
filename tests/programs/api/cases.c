/* Uses of the C API, good and bad. The first argument picks one. */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#include <colltrace.h>

#include "../check.h"

#define INFO(...) (&(colltrace_call_info){.struct_size = sizeof(colltrace_call_info), __VA_ARGS__})
#define COMM(...) (&(colltrace_comm_info){.struct_size = sizeof(colltrace_comm_info), __VA_ARGS__})

static colltrace_comm join(int rank, int size)
{
    return colltrace_comm_register(COMM(.rank = rank, .size = size, .id = "w", .id_size = 1, .name = "world"));
}

static colltrace_call begin(colltrace_comm comm, uint64_t count)
{
    return colltrace_call_begin(comm, INFO(.op = COLLTRACE_OP_ALL_REDUCE, .count = count));
}

static void finish(colltrace_call call)
{
    colltrace_call_finish(call, COLLTRACE_OUTCOME_FINISHED, 0);
}

static void wait_for_children(void)
{
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

static void run_ranks(void (*work)(int rank, colltrace_comm world))
{
    for (int rank = 0; rank < 3; rank++) {
        if (fork() == 0) {
            work(rank, join(rank, 3));
            exit(0);
        }
    }
    wait_for_children();
}

static void every_op(void)
{
    colltrace_comm comm = join(0, 2);
    for (uint32_t op = COLLTRACE_OP_BARRIER; op <= COLLTRACE_OP_COMM_INIT; op++)
        finish(colltrace_call_begin(comm, INFO(.op = op, .count = 8, .datatype = COLLTRACE_TYPE_BF16,
                                               .reduce_op = COLLTRACE_REDUCE_MAX, .peer = 1, .tag = 7)));
    colltrace_comm_end(comm);
}

static void outcomes(void)
{
    colltrace_comm comm = join(0, 1);
    colltrace_call_finish(begin(comm, 1), COLLTRACE_OUTCOME_FINISHED, 9);
    colltrace_call_finish(begin(comm, 2), COLLTRACE_OUTCOME_QUEUED, 0);
    colltrace_call_finish(begin(comm, 3), COLLTRACE_OUTCOME_REFUSED, 4);
    colltrace_call_finish(begin(comm, 4), COLLTRACE_OUTCOME_FAILED, 0);
    colltrace_call_finish(begin(comm, 5), 1000, 0);
}

static void misuse(void)
{
    errno = EDOM;
    CHECK(!colltrace_comm_register(NULL));
    CHECK(!colltrace_comm_register(&(colltrace_comm_info){.size = 1, .id = "w", .id_size = 1}));
    CHECK(!colltrace_comm_register(COMM(.size = 1, .id_size = 1)));
    CHECK(!join(1, 1) && !join(-1, 1));

    colltrace_comm comm = join(0, 1);
    colltrace_call first = begin(comm, 1);
    finish(first);
    for (int i = 0; i < 2048; i++) { /* One of these calls has the place that the first had. */
        colltrace_call later = begin(comm, 2);
        colltrace_call_finish(first, COLLTRACE_OUTCOME_FAILED, 1);
        finish(later);
    }
    colltrace_call open = begin(comm, 3);
    uint64_t made_up[] = {0, 1, 2, 1024, UINT64_MAX, (uintptr_t)&comm, open + 1, comm + 1};
    for (size_t i = 0; i < sizeof made_up / sizeof *made_up; i++) {
        colltrace_call_finish(made_up[i], COLLTRACE_OUTCOME_FAILED, 1);
        colltrace_comm_end(made_up[i]);
    }
    struct {
        colltrace_call_info known;
        uint64_t later_field;
    } grown = {{sizeof grown, COLLTRACE_OP_REDUCE, 4, .datatype = -1, .reduce_op = -1, .caller = (void *)8}, 1};
    finish(colltrace_call_begin(comm, &grown.known));
    finish(colltrace_call_begin(comm, NULL));
    colltrace_comm_end(comm);
    colltrace_comm_end(comm);
    finish(open);
    finish(begin(comm, 5));
    CHECK(errno == EDOM);
}

static void garbled_op(int rank, colltrace_comm world)
{
    finish(colltrace_call_begin(world, INFO(.op = rank == 1 ? 1000 : COLLTRACE_OP_BARRIER)));
    finish(begin(world, 1));
}

enum { THREADS = 4, OPEN = 1000 };
static colltrace_call open_calls[OPEN];

static void *finish_all(void *unused)
{
    for (int i = 0; i < OPEN; i++)
        finish(open_calls[i]);
    return unused;
}

/* Several threads race to finish each call, while this one makes more. */
static void threads(void)
{
    colltrace_comm comm = join(0, 1);
    for (int i = 0; i < OPEN; i++)
        CHECK((open_calls[i] = begin(comm, 1)));
    pthread_t finishers[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&finishers[i], NULL, finish_all, NULL));
    for (int i = 0; i < OPEN; i++)
        finish(begin(comm, 2));
    for (int i = 0; i < THREADS; i++)
        pthread_join(finishers[i], NULL);
}

static void too_many(void)
{
    colltrace_comm comm = join(0, 1);
    for (int i = 0; i < 1030; i++)
        CHECK((begin(comm, 1) != 0) == (i < 1024));
}

static void forks(void)
{
    colltrace_comm comm = join(0, 1);
    colltrace_call call = begin(comm, 1);
    for (int registers = 0; registers < 2; registers++) {
        if (fork() == 0) {
            CHECK(!registers || join(0, 1) != comm);
            colltrace_call_finish(call, COLLTRACE_OUTCOME_FAILED, 1);
            finish(begin(comm, 2));
            colltrace_comm_end(comm);
            colltrace_step(1);
            exit(0);
        }
    }
    wait_for_children();
}

static void unregistered(void)
{
    colltrace_step(1);
    CHECK(!begin(0, 1));
    colltrace_dump();
}

static void dump(void)
{
    begin(join(0, 1), 1);
    colltrace_dump();
    _exit(0);
}

static void uneven_steps(int rank, colltrace_comm world)
{
    for (int step = 0; step < 100; step++) {
        if (step % (rank + 1) == 0)
            colltrace_step(step);
        finish(begin(world, 1));
    }
}

static void runaway_steps(int rank, colltrace_comm world)
{
    finish(begin(world, 1));
    for (uint64_t step = 0; rank == 1; step++) {
        colltrace_step(step);
        if (step > 100000)
            usleep(1000);
    }
    begin(world, 2);
    sleep_for_ever();
}

static void queued_hang(int rank, colltrace_comm world)
{
    for (int call = 0; call < (rank == 1 ? 2 : 5); call++)
        colltrace_call_finish(begin(world, 1), COLLTRACE_OUTCOME_QUEUED, 0);
    sleep_for_ever();
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
#define CASE(name, run) if (!strcmp(arguments[1], #name)) run
#define ALONE(name) CASE(name, name())
#define ON_RANKS(name) CASE(name, run_ranks(name))
    ALONE(every_op);
    else ALONE(outcomes);
    else ALONE(misuse);
    else ALONE(threads);
    else ALONE(too_many);
    else ALONE(forks);
    else ALONE(unregistered);
    else ALONE(dump);
    else CASE(no_call, join(0, 1));
    else ON_RANKS(garbled_op);
    else ON_RANKS(uneven_steps);
    else ON_RANKS(runaway_steps);
    else ON_RANKS(queued_hang);
    else CHECK(!"a known case");
    announce("done");
}
