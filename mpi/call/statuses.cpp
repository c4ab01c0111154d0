// The fields of a status, and its forms in Fortran.
#include "mpi/generated/requests.hpp"

namespace moor::mpi {
namespace {

// All three forms have one layout.
static_assert(sizeof(MPI_Status) == sizeof(MPI_F08_status));
static_assert(sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(MPI_Fint));

void copy_status(const void* from, void* to)
{
    for (const void* status : {from, static_cast<const void*>(to)}) {
        if (status == MPI_F_STATUS_IGNORE || status == MPI_F_STATUSES_IGNORE ||
            status == MPI_F08_STATUS_IGNORE || status == MPI_F08_STATUSES_IGNORE) {
            reject(MPI_ERR_ARG, "the Fortran status is MPI_STATUS_IGNORE, but this call needs a real one");
        }
    }
    std::memmove(to, from, sizeof(MPI_Status));
}

} // namespace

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

void call::status_c2f(const MPI_Status& c_status, MPI_Fint* f_status)
{
    copy_status(&c_status, f_status);
}

void call::status_f2c(const MPI_Fint* f_status, MPI_Status& c_status)
{
    copy_status(f_status, &c_status);
}

void call::status_c2f08(const MPI_Status& c_status, MPI_F08_status* f08_status)
{
    copy_status(&c_status, f08_status);
}

void call::status_f082c(const MPI_F08_status* f08_status, MPI_Status& c_status)
{
    copy_status(f08_status, &c_status);
}

void call::status_f2f08(const MPI_Fint* f_status, MPI_F08_status* f08_status)
{
    copy_status(f_status, f08_status);
}

void call::status_f082f(const MPI_F08_status* f08_status, MPI_Fint* f_status)
{
    copy_status(f08_status, f_status);
}

} // namespace moor::mpi
