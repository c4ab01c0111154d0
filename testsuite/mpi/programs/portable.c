/* Uses each kind of thing that a binary interface fixes, in ways that any MPI library must accept. Rank 0
 * prints the library's name if all was well. */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static int rank;
static int size;
static MPI_Comm handled_comm;
static int handled_class;

static void fail(const char* condition)
{
    fprintf(stderr, "rank %d: expected %s\n", rank, condition);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void add(void* in, void* in_and_out, int* count, MPI_Datatype* type)
{
    CHECK(*type == MPI_INT && *count == 1);
    *(int*)in_and_out += *(int*)in;
}

static void note_error(MPI_Comm* comm, int* code, ...)
{
    handled_comm = *comm;
    MPI_Error_class(*code, &handled_class);
}

static void use_wildcards_and_statuses(MPI_Comm comm)
{
    const int previous = (rank + size - 1) % size;
    const double sent[3] = {rank, -1, 0.5};
    double received[4];
    int count;
    MPI_Datatype ends;
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    MPI_Type_vector(2, 1, 2, MPI_DOUBLE, &ends);
    MPI_Type_commit(&ends);
    MPI_Isend(sent, 1, ends, (rank + 1) % size, 7, comm, &requests[0]);
    MPI_Irecv(received, 4, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[2]);
    MPI_Waitall(3, requests, statuses);
    MPI_Get_count(&statuses[2], MPI_DOUBLE, &count);
    CHECK(statuses[2].MPI_SOURCE == previous && statuses[2].MPI_TAG == 7 && count == 2);
    CHECK(received[0] == previous && received[1] == 0.5 && requests[2] == MPI_REQUEST_NULL);
    MPI_Recv(received, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, comm, &statuses[0]);
    CHECK(statuses[0].MPI_SOURCE == MPI_PROC_NULL && statuses[0].MPI_TAG == MPI_ANY_TAG);
    MPI_Type_free(&ends);
}

static void use_callbacks(MPI_Comm comm)
{
    int total = rank;
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, op, comm);
    CHECK(total == size * (size - 1) / 2);
    MPI_Op_free(&op);

    int keyval;
    int found;
    int* value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
    MPI_Comm_set_attr(comm, keyval, &rank);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_get_attr(MPI_Comm_fromint(MPI_Comm_toint(copy)), keyval, &value, &found);
    CHECK(found && value == &rank);

    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(copy, handler);
    MPI_Send(&total, 1, MPI_INT, size, 0, copy);
    CHECK(handled_comm == copy && handled_class == MPI_ERR_RANK);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&copy);
    MPI_Comm_free_keyval(&keyval);
}

static void use_a_window_and_a_file(MPI_Comm comm)
{
    int fetched;
    int* mine;
    MPI_Win win;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &mine, &win);
    *mine = 100 + rank;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Get(&fetched, 1, MPI_INT, size - 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(fetched == 100 + size - 1 - rank);
    MPI_Win_free(&win);

    MPI_File file;
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(comm, "portable.dat", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(comm);
    MPI_File_sync(file);
    MPI_File_seek(file, -1, MPI_SEEK_END);
    MPI_File_read(file, &fetched, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    CHECK(fetched == size - 1 && file == MPI_FILE_NULL);
}

int main(int argc, char** argv)
{
    int provided;
    int length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(provided == MPI_THREAD_FUNNELED);
    use_wildcards_and_statuses(MPI_COMM_WORLD);
    use_callbacks(MPI_COMM_WORLD);
    use_a_window_and_a_file(MPI_COMM_WORLD);
    MPI_Get_library_version(version, &length);
    if (rank == 0) {
        printf("%d ranks agree on %s\n", size, version);
    }
    return MPI_Finalize();
}
