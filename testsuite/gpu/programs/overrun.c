/* Sends far more than a device allocation holds. */
#include "../cases/buffers.h"

CASE(a_count_in_bytes_where_elements_were_meant)
{
    const struct buffer out = filled_in(DEVICE, 4 * LARGE, 0);
    const struct buffer in = blank_in(DEVICE, 64 * LARGE);
    MPI_Sendrecv(out.data, 64 * LARGE, MPI_INT, NEXT, 0, in.data, 64 * LARGE, MPI_INT, PREVIOUS, 0, WORLD,
                 MPI_STATUS_IGNORE);
}
