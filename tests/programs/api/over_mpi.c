/* A library whose reported calls are made of MPI calls, which colltrace wraps too. */
#include <mpi.h>
#include <stddef.h>

#define COLLTRACE_OPTIONAL
#include <colltrace.h>

int main(void)
{
    MPI_Init(NULL, NULL);
    colltrace_step(7);
    colltrace_comm_info layer = {.struct_size = sizeof layer, .size = 1, .id = "w", .id_size = 1, .name = "layer"};
    colltrace_comm comm = colltrace_comm_register(&layer);
    for (int i = 0; i < 3; i++) {
        colltrace_call_info barrier = {.struct_size = sizeof barrier, .op = COLLTRACE_OP_BARRIER};
        colltrace_call call = colltrace_call_begin(comm, &barrier);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        colltrace_call_finish(call, COLLTRACE_OUTCOME_FINISHED, 0);
    }
    MPI_Finalize();
}
