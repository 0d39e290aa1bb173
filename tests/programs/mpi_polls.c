/* In each step rank 1 is slow, rank 2 waits for it by polling, and the rest wait in a collective. */
#include "mpi_modes.h"

enum { STEPS = 16, SLOW = 1, POLLER = 2 };

static int in, out;

static void steps(void (*give)(int step), void (*await)(int step))
{
    REPEAT(step, STEPS) {
        if (rank == SLOW)
            usleep(150000), give(step);
        if (rank == POLLER)
            await(step);
        MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static void send_message(int step) { MPI_Send(&step, 1, MPI_INT, POLLER, 0, WORLD); }

static void test_request(int step)
{
    MPI_Request request;
    MPI_Irecv(&step, 1, MPI_INT, SLOW, 0, WORLD, &request);
    for (int has_come = 0; !has_come; usleep(500))
        MPI_Test(&request, &has_come, MPI_STATUS_IGNORE);
}

static int query_nothing(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int free_nothing(void *state) { return MPI_SUCCESS; }
static int cancel_nothing(void *state, int is_complete) { return MPI_SUCCESS; }

/* These waits end no recorded request, so they do not account for the tested one. */
static void test_and_wait_for_others(int step)
{
    MPI_Request inactive, untraced;
    test_request(step);
    MPI_Recv_init(&step, 1, MPI_INT, SLOW, 1, WORLD, &inactive);
    MPI_Wait(&inactive, MPI_STATUS_IGNORE);
    MPI_Request_free(&inactive);
    MPI_Grequest_start(query_nothing, free_nothing, cancel_nothing, NULL, &untraced);
    MPI_Grequest_complete(untraced);
    MPI_Wait(&untraced, MPI_STATUS_IGNORE);
}

static void probe_message(int step)
{
    for (int has_come = 0; !has_come; usleep(500))
        MPI_Iprobe(SLOW, 0, WORLD, &has_come, MPI_STATUS_IGNORE);
    MPI_Recv(&step, 1, MPI_INT, SLOW, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Its work lies between posting a request and waiting for it, which is no polling. */
static void overlapped(void)
{
    REPEAT(step, STEPS) {
        MPI_Request requests[2];
        MPI_Irecv(&out, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD, &requests[0]);
        MPI_Isend(&in, 1, MPI_INT, (rank + 1) % size, 0, WORLD, &requests[1]);
        if (rank == SLOW)
            usleep(150000);
        REPEAT(each, 2) MPI_Wait(&requests[each], MPI_STATUS_IGNORE);
        MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static MPI_Win window;
static volatile int *steps_done;

static void store_step(int step) { *steps_done = step + 1; }

static void read_window(int step)
{
    for (; *steps_done <= step; usleep(500))
        MPI_Win_sync(window);
}

static void on_window(void)
{
    MPI_Aint bytes;
    int unit;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, (void *)&steps_done, &window);
    *steps_done = 0;
    MPI_Win_shared_query(window, SLOW, &bytes, &unit, (void *)&steps_done);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    steps(store_step, read_window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void by_tests(void) { steps(send_message, test_request); }
static void beside_waits(void) { steps(send_message, test_and_wait_for_others); }
static void by_probes(void) { steps(send_message, probe_message); }

int main(int argc, char **argv)
{
    const struct mode modes[] = {
        MODE(by_tests), MODE(beside_waits), MODE(by_probes), MODE(on_window), MODE(overlapped), {0},
    };
    return run_mode(argc, argv, modes);
}
