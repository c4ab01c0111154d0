// ranks: 2
/* Only rank 0 uses a GPU. It sends rank 1 a long message and gets it back, and rank 1 must not start a
 * device. */
#include "buffers.h"

CASE(a_rank_with_no_context_is_given_none)
{
    device_count();
    if (rank == 0) {
        const struct buffer out = filled_in(DEVICE, LARGE, 0);
        const struct buffer in = blank_in(DEVICE, LARGE);
        MPI_Send(out.data, LARGE, MPI_INT, 1, 0, WORLD);
        MPI_Recv(in.data, LARGE, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT_MESSAGE(download(in), LARGE, 0, 0);
        release(out);
        release(in);
        return;
    }
    int* data = blank(LARGE);
    MPI_Recv(data, LARGE, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(data, LARGE, MPI_INT, 0, 0, WORLD);
    free(data);
    for (int device = 0; device < device_count(); device++) {
        int is_active;
        CUDA(cuDevicePrimaryCtxGetState(device, &(unsigned){0}, &is_active));
        EXPECT_EQUAL(is_active, 0);
    }
}
