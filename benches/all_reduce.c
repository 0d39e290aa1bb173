/* Times large all-reduces as nccl-tests does, and prints their algorithm bandwidth in GB/s. */
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 4 << 20, WARM_UP_COUNT = COUNT - 1, STEPS = 40 };

static float in[COUNT], out[COUNT];

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* Another size keeps it out of the row that is compared. */
    MPI_Allreduce(in, out, WARM_UP_COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);

    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++)
        MPI_Allreduce(in, out, COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    double own = (MPI_Wtime() - start) / STEPS, sum;

    MPI_Reduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%f\n", sizeof in / (sum / size) / 1e9);
    return MPI_Finalize();
}
