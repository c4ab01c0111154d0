/* closed_streams before|after: closes descriptors 0 to 2 before or after MPI_Init, and then uses messages, a
 * window and a file. It exits with 0 only if writing to those numbers fails all along, and the data is right.
 */
#include <mpi.h>

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_streams(void)
{
    for (int stream = 0; stream <= 2; stream++) {
        close(stream);
    }
}

static void require_no_stream_in_use(int status)
{
    for (int stream = 0; stream <= 2; stream++) {
        struct stat file;
        if (write(stream, "stray\n", 6) >= 0 || (fstat(stream, &file) == 0 && !S_ISCHR(file.st_mode))) {
            exit(status);
        }
    }
}

int main(int count, char** words)
{
    const int closes_first = strcmp(words[1], "before") == 0;
    if (closes_first) {
        close_streams();
    }
    MPI_Init(&count, &words);
    if (!closes_first) {
        close_streams();
    }
    require_no_stream_in_use(10);

    int rank;
    int size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int word = rank == 0 ? 42 : 0;
    MPI_Bcast(&word, 1, MPI_INT, 0, MPI_COMM_WORLD);
    require_no_stream_in_use(11);

    MPI_Win window;
    int* memory;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    require_no_stream_in_use(12);
    MPI_Win_free(&window);

    MPI_File file;
    MPI_Offset length;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    require_no_stream_in_use(13);
    MPI_File_write_ordered(file, &word, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_size(file, &length);
    MPI_File_close(&file);
    MPI_Finalize();
    return word == 42 && length == size * (MPI_Offset)sizeof word ? 0 : 14;
}
