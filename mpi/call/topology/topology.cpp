#include "mpi/call/topology/topology.hpp"

#include "mpi/generated/topology.hpp"

#include <algorithm>

namespace moor::mpi {

const Topology& topology_of(const Communicator& comm, int kind)
{
    if (!comm.topology || comm.topology->kind != kind) {
        const char* graph = kind == MPI_GRAPH ? "graph" : "distributed graph";
        reject(MPI_ERR_TOPOLOGY, "comm has no {} topology", kind == MPI_CART ? "Cartesian" : graph);
    }
    return *comm.topology;
}

Ref<Communicator> first_ranks_of(Communicator& comm, Rank size)
{
    const engine::Context context = agree_on_context(comm.core);
    if (comm.rank() >= size) {
        return nullptr;
    }
    if (size == comm.size()) {
        return comm.derive(comm.core.duplicate(context));
    }
    const auto members = make_ref<comm::Group>();
    for (Rank rank = 0; rank < size; rank++) {
        members->append(comm.peer(rank));
    }
    return comm.derive(make_core(context, members));
}

void check_member(const char* name, Rank rank, const Communicator& comm)
{
    if (!is_peer(rank, comm)) {
        reject_rank(name, rank, comm, MPI_ERR_RANK);
    }
}

void copy_out(std::span<const int> values, const Array<int>& to, int room)
{
    const std::span filled = to.first(std::min<Count>(std::ssize(values), room));
    std::copy_n(values.begin(), filled.size(), filled.begin());
}

void call::topo_test(Communicator& comm, int& status)
{
    status = comm.topology ? comm.topology->kind : MPI_UNDEFINED;
}

} // namespace moor::mpi
