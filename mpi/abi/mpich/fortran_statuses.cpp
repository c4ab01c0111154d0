// The forms that a status has in Fortran.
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
