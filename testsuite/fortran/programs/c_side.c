/* The C half of the tests that cross between the languages. Handles are the same numbers in both. */
#include <mpi.h>
#include <stddef.h>

static int cached = 17;

void c_set_attribute(const MPI_Comm* comm, const int* keyval, MPI_Aint* address)
{
    MPI_Comm_set_attr(*comm, *keyval, &cached);
    MPI_Get_address(&cached, address);
}

/* Reads through the attribute, as an MPI_Aint or as an int. */
void c_read_attribute(const MPI_Comm* comm, const int* keyval, const int* size, MPI_Aint* value)
{
    void* attribute = NULL;
    int found = 0;
    MPI_Comm_get_attr(*comm, *keyval, &attribute, &found);
    *value = !found ? -1 : *size == sizeof(int) ? *(int*)attribute : *(MPI_Aint*)attribute;
}

void c_create_keyval(int* keyval)
{
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keyval, NULL);
}

int c_knows_ignored(const MPI_Fint* status, const MPI_Fint* statuses)
{
    return status == MPI_F_STATUS_IGNORE && statuses == MPI_F_STATUSES_IGNORE;
}

int c_knows_ignored_f08(const MPI_F08_status* status, const MPI_F08_status* statuses)
{
    return status == MPI_F08_STATUS_IGNORE && statuses == MPI_F08_STATUSES_IGNORE;
}

void c_wait(MPI_Request* request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

void c_start(MPI_Request* request)
{
    MPI_Start(request);
}

void c_cancel(MPI_Request* request)
{
    MPI_Cancel(request);
}

void c_request_free(MPI_Request* request)
{
    MPI_Request_free(request);
}
