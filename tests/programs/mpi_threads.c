/* Threads that exchange many messages at once, so that the library keeps handing a request handle
 * that one has just freed to another. In the end one rank has more requests than are tracked. */
#include <mpi.h>
#include <pthread.h>

#include "check.h"

enum { THREADS = 3, ROUNDS = 100, MANY = 3000 };

static int rank;

static void *exchange(void *tag)
{
    for (int round = 0; round < ROUNDS; round++) {
        int received = -1;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(&received, 1, MPI_INT, !rank, (long)tag, MPI_COMM_WORLD, &requests[0]);
        MPI_Issend(&round, 1, MPI_INT, !rank, (long)tag, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        CHECK(received == round);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_t threads[THREADS];
    for (long tag = 0; tag < THREADS; tag++)
        pthread_create(&threads[tag], NULL, exchange, (void *)tag);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    static int values[MANY];
    static MPI_Request requests[MANY];
    static MPI_Status statuses[MANY];
    for (int i = 0; rank == 0 && i < MANY; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, 1, THREADS, MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; rank == 1 && i < MANY; i++)
        MPI_Send(&i, 1, MPI_INT, 0, THREADS, MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Waitall(MANY, requests, statuses);
        CHECK(values[MANY - 1] == MANY - 1);
    }
    MPI_Finalize();
}
