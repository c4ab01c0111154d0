/* Collective writes of `bytes` from each rank, to a file in the current folder. They end in the page cache.
 */
#include "bench.h"

#include <stdio.h>

/* The ranks' runs of `run` words lie in turn in the file, in which each word is one more than the last. */
static double write_runs(long repeats, size_t bytes, int run)
{
    const int n = words(bytes);
    const word base = ++serial;
    reserve(size * bytes);
    for (int i = 0; i < n; i++) {
        outbox[i] = base + ((word)(i / run) * size + rank) * run + i % run;
    }
    MPI_Datatype runs;
    MPI_Type_vector(n / run, run, run * size, MPI_INT64_T, &runs);
    MPI_Type_commit(&runs);
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "mpibench.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, (MPI_Offset)sizeof(word) * rank * run, MPI_INT64_T, runs, "native",
                      MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, outbox, n, MPI_INT64_T, MPI_STATUS_IGNORE); /* gets the pages */

    double t = start();
    for (long i = 0; i < repeats; i++) {
        MPI_File_write_at_all(file, 0, outbox, n, MPI_INT64_T, MPI_STATUS_IGNORE);
    }
    t = now() - t;

    MPI_Barrier(WORLD);
    FILE* written = fopen("mpibench.data", "rb");
    CHECK(written != NULL && fread(inbox, bytes, size, written) == (size_t)size);
    CHECK(inbox[0] == base && filled(inbox, n * size + 1, base));
    fclose(written);
    MPI_Barrier(WORLD);
    MPI_File_close(&file);
    MPI_Type_free(&runs);
    return t;
}

double write_columns(long repeats, size_t bytes)
{
    return write_runs(repeats, bytes, 1);
}

double write_blocks(long repeats, size_t bytes)
{
    return write_runs(repeats, bytes, words(bytes));
}
