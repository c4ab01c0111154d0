#include "mpi/fortran/arguments.hpp"

#include "mpi/fortran/sentinels.hpp"

#include <algorithm>

namespace moor::fortran {

// gfortran aligns common blocks like this, and the linker warns of a definition that has less. In .data
// rather than .bss they override the common blocks of what GNU ld links against them, which then has no copy.
#define COMMON_BLOCK alignas(16) [[gnu::section(".data")]]

COMMON_BLOCK FirstBlock first_block;
COMMON_BLOCK SecondBlock second_block;
COMMON_BLOCK TextBlock text_block;
COMMON_BLOCK MPI_Fint unweighted;
COMMON_BLOCK MPI_Fint weights_empty;
COMMON_BLOCK MPI_Fint buffer_automatic;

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
    const void* address = canonical_address(buffer);
    if (address == &first_block.in_place || address == &f08_in_place) {
        return MPI_IN_PLACE;
    }
    if (address == &first_block.bottom || address == &f08_bottom) {
        return MPI_BOTTOM;
    }
    return address == &buffer_automatic || address == &f08_buffer_automatic ? MPI_BUFFER_AUTOMATIC : buffer;
}

MPI_Status* c_status(MPI_Status* status)
{
    const void* address = canonical_address(status);
    const bool is_ignored = address == first_block.status_ignore || address == &f08_status_ignore ||
                            address == second_block.statuses_ignore || address == &f08_statuses_ignore;
    return is_ignored ? MPI_STATUS_IGNORE : status;
}

int* c_weights(int* weights)
{
    const void* address = canonical_address(weights);
    if (address == &unweighted || address == &f08_unweighted) {
        return MPI_UNWEIGHTED;
    }
    return address == &weights_empty || address == &f08_weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

int* c_errcodes(int* errcodes)
{
    const void* address = canonical_address(errcodes);
    const bool is_ignored = address == &second_block.errcodes_ignore || address == &f08_errcodes_ignore;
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
