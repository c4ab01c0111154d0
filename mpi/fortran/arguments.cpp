#include "mpi/fortran/arguments.hpp"

#include <algorithm>

namespace moor::fortran {

// gfortran aligns common blocks like this, and the linker warns of a definition that has less.
alignas(16) FirstBlock first_block;
alignas(16) SecondBlock second_block;
alignas(16) TextBlock text_block;
alignas(16) MPI_Fint unweighted;
alignas(16) MPI_Fint weights_empty;
alignas(16) MPI_Fint buffer_automatic;

namespace {

// So that C code can recognize them in what Fortran passes it, whichever language calls MPI_Init.
[[gnu::constructor]] void tell_c_the_ignored_statuses()
{
    MPI_F_STATUS_IGNORE = first_block.status_ignore;
    MPI_F_STATUSES_IGNORE = second_block.statuses_ignore;
    MPI_F08_STATUS_IGNORE = &f08_status_ignore;
    MPI_F08_STATUSES_IGNORE = &f08_statuses_ignore;
}

} // namespace

void* c_buffer(void* buffer)
{
    if (buffer == &first_block.in_place || buffer == &f08_in_place) {
        return MPI_IN_PLACE;
    }
    if (buffer == &first_block.bottom || buffer == &f08_bottom) {
        return MPI_BOTTOM;
    }
    return buffer == &buffer_automatic || buffer == &f08_buffer_automatic ? MPI_BUFFER_AUTOMATIC : buffer;
}

MPI_Status* c_status(MPI_Status* status)
{
    const void* address = status;
    const bool is_ignored = address == first_block.status_ignore || address == &f08_status_ignore ||
                            address == second_block.statuses_ignore || address == &f08_statuses_ignore;
    return is_ignored ? MPI_STATUS_IGNORE : status;
}

int* c_weights(int* weights)
{
    if (weights == &unweighted || weights == &f08_unweighted) {
        return MPI_UNWEIGHTED;
    }
    return weights == &weights_empty || weights == &f08_weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

int* c_errcodes(int* errcodes)
{
    const bool is_ignored = errcodes == &second_block.errcodes_ignore || errcodes == &f08_errcodes_ignore;
    return is_ignored ? MPI_ERRCODES_IGNORE : errcodes;
}

Indices::~Indices()
{
    for (int i = 0; i < *count_; i++) {
        indices_[i]++;
    }
}

std::vector<MPI_Aint> widened(const int* displacements, int count)
{
    return {displacements, displacements + std::max(count, 0)};
}

} // namespace moor::fortran
