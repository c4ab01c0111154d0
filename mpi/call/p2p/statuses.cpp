// The fields of a status.
#include "mpi/generated/requests.hpp"

namespace moor::mpi {

void call::test_cancelled(const MPI_Status& status, int& flag)
{
    flag = abi::is_cancelled(status);
}

void call::status_set_cancelled(MPI_Status& status, bool flag)
{
    abi::set_outcome(status, abi::size_in(status), flag);
}

void call::status_get_source(const MPI_Status& status, int& source)
{
    source = status.MPI_SOURCE;
}

void call::status_get_tag(const MPI_Status& status, int& tag)
{
    tag = status.MPI_TAG;
}

void call::status_get_error(const MPI_Status& status, int& error)
{
    error = status.MPI_ERROR;
}

void call::status_set_source(MPI_Status& status, int source)
{
    status.MPI_SOURCE = source;
}

void call::status_set_tag(MPI_Status& status, int tag)
{
    status.MPI_TAG = tag;
}

void call::status_set_error(MPI_Status& status, int error)
{
    status.MPI_ERROR = error;
}

} // namespace moor::mpi
