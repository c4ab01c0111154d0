/* Each of two ranks puts into the other's window, and prints how often the provider's own RMA did that. */
#include <mpi.h>

#include <stdio.h>

int main(void)
{
    int rank;
    int index;
    int unused;
    int cell = -1;
    unsigned long long accesses;
    MPI_Win window;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &unused);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_index("network_accesses", MPI_T_PVAR_CLASS_COUNTER, &index);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &unused);
    MPI_T_pvar_start(session, handle);

    MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    for (int round = 0; round < 3; round++) {
        MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
    }
    MPI_Win_free(&window);

    MPI_T_pvar_read(session, handle, &accesses);
    printf("rank %d got %d and made %llu\n", rank, cell, accesses);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return MPI_Finalize();
}
