// A communicator's virtual topology, which its duplicates share.
#pragma once

#include "coll/collectives.hpp"

namespace moor::mpi {

struct Topology : RefCounted {
    explicit Topology(int topology_kind) : kind(topology_kind) {}

    int kind; // MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH
    coll::Neighbourhood neighbourhood;

    // Of a Cartesian one. The last dimension varies fastest.
    std::vector<int> extents;
    std::vector<int> periods;

    // Of a graph, as the program gave them.
    std::vector<int> index;
    std::vector<int> edges;

    // Of a distributed graph.
    bool is_weighted = false;
    std::vector<int> source_weights;
    std::vector<int> destination_weights;
};

} // namespace moor::mpi
