/* columns write|read FILE DATAREP ROWS: a table of numbered doubles, of which each rank has one column.
 *
 * A rank whose call fails prints "RANK CLASS MESSAGE", and goes on to the end. Only wrong data ends the job.
 */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank;

static int succeeds(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int number;
    if (code != MPI_SUCCESS) {
        MPI_Error_string(code, text, &number);
        MPI_Error_class(code, &number);
        printf("%d %d %.*s\n", rank, number, (int)strcspn(text, "\n"), text);
    }
    return code == MPI_SUCCESS;
}

int main(int count, char** words)
{
    int size;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int writes = strcmp(words[1], "write") == 0;
    const int rows = atoi(words[4]);
    double* column = calloc(rows, sizeof(double));
    for (int row = 0; row < rows && writes; row++) {
        column[row] = (double)row * size + rank;
    }

    MPI_File file;
    MPI_Datatype type;
    MPI_Type_vector(rows, 1, size, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    if (succeeds(MPI_File_open(MPI_COMM_WORLD, words[2],
                               writes ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL,
                               &file))) {
        succeeds(MPI_File_set_view(file, 8L * rank, MPI_DOUBLE, type, words[3], MPI_INFO_NULL));
        succeeds(writes ? MPI_File_write_all(file, column, rows, MPI_DOUBLE, MPI_STATUS_IGNORE)
                        : MPI_File_read_all(file, column, rows, MPI_DOUBLE, MPI_STATUS_IGNORE));
        succeeds(MPI_File_close(&file));
    }
    for (int row = 0; row < rows; row++) {
        if (column[row] != (double)row * size + rank) {
            fprintf(stderr, "rank %d has %g in row %d\n", rank, column[row], row);
            MPI_Abort(MPI_COMM_WORLD, 99);
        }
    }
    free(column);
    MPI_Type_free(&type);
    return MPI_Finalize();
}
