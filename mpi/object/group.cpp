#include "mpi/object/group.hpp"

namespace moor::mpi {

int compare_groups(const comm::Group& first, const comm::Group& second)
{
    if (first.size() != second.size()) {
        return MPI_UNEQUAL;
    }
    int result = MPI_IDENT;
    for (Rank rank = 0; &first != &second && rank < first.size(); rank++) {
        const std::optional<Rank> there = second.rank_of(first.peer(rank));
        if (!there) {
            return MPI_UNEQUAL;
        }
        if (*there != rank) {
            result = MPI_SIMILAR;
        }
    }
    return result;
}

} // namespace moor::mpi
