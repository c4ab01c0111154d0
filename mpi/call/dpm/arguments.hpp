// The arguments that the calls for dynamic processes have in common.
#pragma once

#include "mpi/call/arguments.hpp"
#include "mpi/object/info.hpp"
#include "util/parse_values.hpp"

namespace moor::mpi {

inline void check_root(const Communicator& comm, Rank root)
{
    comm.require_intra();
    if (!is_peer(root, comm)) {
        reject_rank("root", root, comm, MPI_ERR_ROOT);
    }
}

// An info key's value without surrounding space, or an empty string. `info` may be null.
inline std::string hint(const Info* info, std::string_view key)
{
    return std::string(trim(value_in(info, key).value_or("")));
}

} // namespace moor::mpi
