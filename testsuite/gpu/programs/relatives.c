/* A job of one rank and the child that it spawns exchange long messages in device memory. */
#include "../cases/buffers.h"

#include <unistd.h>

CASE(separate_jobs_exchange_device_memory)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    const int is_child = other != MPI_COMM_NULL;
    if (!is_child) {
        char path[4096] = "";
        EXPECT(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
        MPI_Comm_spawn(path, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    }
    const struct buffer out = filled_in(DEVICE, LARGE, is_child);
    const struct buffer in = blank_in(DEVICE, LARGE);
    MPI_Sendrecv(out.data, LARGE, MPI_INT, 0, 0, in.data, LARGE, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    EXPECT_MESSAGE(download(in), LARGE, 0, !is_child);
    MPI_Comm_disconnect(&other);
    release(out);
    release(in);
}
