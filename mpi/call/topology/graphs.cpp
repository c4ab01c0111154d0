// Graph and distributed-graph topologies.
#include "mpi/call/topology/topology.hpp"
#include "mpi/generated/topology.hpp"

#include <numeric>

namespace moor::mpi {
namespace {

// `limit` is how many ranks there are.
std::vector<int> checked_ranks(const Array<const int>& ranks, Count length, Rank limit,
                               bool allows_null = false)
{
    std::vector<int> checked;
    for (const int rank : ranks.first(length)) {
        if (rank == MPI_PROC_NULL && allows_null) {
            checked.push_back(coll::Neighbourhood::proc_null);
            continue;
        }
        if (rank < 0 || rank >= limit) {
            reject(MPI_ERR_RANK, "{}[{}] is {}, but the graph has ranks 0 to {}", ranks.name(),
                   checked.size(), rank, limit - 1);
        }
        checked.push_back(rank);
    }
    return checked;
}

std::vector<int> as_given(std::vector<int> ranks)
{
    std::ranges::replace(ranks, coll::Neighbourhood::proc_null, MPI_PROC_NULL);
    return ranks;
}

std::vector<int> checked_naturals(const Array<const int>& numbers, Count length)
{
    std::vector<int> checked;
    for (const int number : numbers.first(length)) {
        if (number < 0) {
            reject(MPI_ERR_ARG, "{}[{}] is {}, which is negative", numbers.name(), checked.size(), number);
        }
        checked.push_back(number);
    }
    return checked;
}

// Zeros for a graph with no weights.
std::vector<int> checked_weights(const Array<const int>& weights, Count length)
{
    if (weights.address() == MPI_WEIGHTS_EMPTY && length > 0) {
        reject(MPI_ERR_ARG, "{} is MPI_WEIGHTS_EMPTY, but there are {} edge(s)", weights.name(), length);
    }
    return weights.address() == MPI_UNWEIGHTED ? std::vector<int>(length) : checked_naturals(weights, length);
}

Ref<Topology> checked_graph(const Communicator& comm, int nnodes, const Array<const int>& index,
                            const Array<const int>& edges)
{
    comm.require_intra();
    if (nnodes > comm.size()) {
        reject(MPI_ERR_ARG, "nnodes is {}, but the communicator has {} rank(s)", nnodes, comm.size());
    }
    auto graph = make_ref<Topology>(MPI_GRAPH);
    graph->index = checked_naturals(index, nnodes);
    for (int node = 1; node < nnodes; node++) {
        if (graph->index[node] < graph->index[node - 1]) {
            reject(MPI_ERR_ARG, "index[{}] is {}, which is less than the entry before it", node,
                   graph->index[node]);
        }
    }
    graph->edges = checked_ranks(edges, nnodes > 0 ? graph->index.back() : 0, nnodes);
    return graph;
}

std::span<const int> neighbours_in(const Topology& graph, Rank rank)
{
    const int first = rank > 0 ? graph.index[rank - 1] : 0;
    return std::span(graph.edges).subspan(first, graph.index[rank] - first);
}

// An edge, as it is sent to the rank at one of its two ends.
struct EdgeEnd {
    Rank other;
    int weight;
    int is_outgoing;
};

// Sends each edge end to its rank. Returns those that this rank received, ordered by sender.
std::vector<EdgeEnd> deliver_ends(Communicator& comm, const std::vector<std::vector<EdgeEnd>>& ends_for)
{
    std::vector<Bytes> sizes_out;
    std::vector<datatype::Buffer> outgoing;
    for (const std::vector<EdgeEnd>& ends : ends_for) {
        outgoing.push_back(bytes_of(ends));
        sizes_out.push_back(outgoing.back().size);
    }
    std::vector<Bytes> sizes_in(comm.size());
    perform_now(comm.core, coll::alltoall, blocks_of(sizes_out), blocks_of(sizes_in));

    std::vector<EdgeEnd> ends(std::accumulate(sizes_in.begin(), sizes_in.end(), Bytes{0}) / sizeof(EdgeEnd));
    std::vector<datatype::Buffer> incoming;
    incoming.reserve(sizes_in.size());
    std::byte* place = bytes_of(ends).address;
    for (const Bytes size : sizes_in) {
        incoming.push_back(datatype::plain_bytes(std::exchange(place, place + size), size));
    }
    perform_now(comm.core, coll::alltoall, coll::Blocks(std::move(outgoing)),
                coll::Blocks(std::move(incoming)));
    return ends;
}

Ref<Communicator> with_distributed_graph(Communicator& comm, const Ref<Topology>& graph, const Info* info)
{
    Ref<Communicator> made = first_ranks_of(comm, comm.size());
    made->topology = graph;
    made->set_hints(info);
    return made;
}

} // namespace

void call::graph_create(Communicator& comm_old, int nnodes, Array<const int> index, Array<const int> edges,
                        bool, Ref<Communicator>& comm_graph)
{
    const Ref<Topology> graph = checked_graph(comm_old, nnodes, index, edges);
    comm_graph = first_ranks_of(comm_old, nnodes);
    if (comm_graph) {
        const std::span neighbours = neighbours_in(*graph, comm_graph->rank());
        graph->neighbourhood.sources.assign(neighbours.begin(), neighbours.end());
        graph->neighbourhood.destinations = graph->neighbourhood.sources;
        comm_graph->topology = graph;
    }
}

void call::graph_map(Communicator& comm, int nnodes, Array<const int> index, Array<const int> edges,
                     int& newrank)
{
    checked_graph(comm, nnodes, index, edges);
    newrank = comm.rank() < nnodes ? comm.rank() : MPI_UNDEFINED;
}

void call::graphdims_get(Communicator& comm, int& nnodes, int& nedges)
{
    nedges = static_cast<int>(topology_of(comm, MPI_GRAPH).edges.size());
    nnodes = comm.size();
}

void call::graph_get(Communicator& comm, int maxindex, int maxedges, Array<int> index, Array<int> edges)
{
    const Topology& graph = topology_of(comm, MPI_GRAPH);
    copy_out(graph.index, index, maxindex);
    copy_out(graph.edges, edges, maxedges);
}

void call::graph_neighbors_count(Communicator& comm, int rank, int& nneighbors)
{
    const Topology& graph = topology_of(comm, MPI_GRAPH);
    check_member("rank", rank, comm);
    nneighbors = static_cast<int>(neighbours_in(graph, rank).size());
}

void call::graph_neighbors(Communicator& comm, int rank, int maxneighbors, Array<int> neighbors)
{
    const Topology& graph = topology_of(comm, MPI_GRAPH);
    check_member("rank", rank, comm);
    copy_out(neighbours_in(graph, rank), neighbors, maxneighbors);
}

void call::dist_graph_create_adjacent(Communicator& comm_old, int indegree, Array<const int> sources,
                                      Array<const int> sourceweights, int outdegree,
                                      Array<const int> destinations, Array<const int> destweights, Info* info,
                                      bool, Ref<Communicator>& comm_dist_graph)
{
    comm_old.require_intra("comm_old");
    const auto graph = make_ref<Topology>(MPI_DIST_GRAPH);
    graph->neighbourhood.sources = checked_ranks(sources, indegree, comm_old.size(), true);
    graph->neighbourhood.destinations = checked_ranks(destinations, outdegree, comm_old.size(), true);
    graph->is_weighted = sourceweights.address() != MPI_UNWEIGHTED && destweights.address() != MPI_UNWEIGHTED;
    graph->source_weights = checked_weights(sourceweights, indegree);
    graph->destination_weights = checked_weights(destweights, outdegree);
    comm_dist_graph = with_distributed_graph(comm_old, graph, info);
}

void call::dist_graph_create(Communicator& comm_old, int n, Array<const int> sources,
                             Array<const int> degrees, Array<const int> destinations,
                             Array<const int> weights, Info* info, bool, Ref<Communicator>& comm_dist_graph)
{
    comm_old.require_intra("comm_old");
    const std::vector<int> tails = checked_ranks(sources, n, comm_old.size());
    const std::vector<int> counts = checked_naturals(degrees, n);
    const Count total = std::accumulate(counts.begin(), counts.end(), Count{0});
    const std::vector<int> heads = checked_ranks(destinations, total, comm_old.size());
    const std::vector<int> edge_weights = checked_weights(weights, total);

    std::vector<std::vector<EdgeEnd>> ends_for(comm_old.size());
    for (std::size_t source = 0, edge = 0; source < tails.size(); source++) {
        for (int count = 0; count < counts[source]; count++, edge++) {
            ends_for[tails[source]].push_back({heads[edge], edge_weights[edge], 1});
            ends_for[heads[edge]].push_back({tails[source], edge_weights[edge], 0});
        }
    }

    const auto graph = make_ref<Topology>(MPI_DIST_GRAPH);
    graph->is_weighted = weights.address() != MPI_UNWEIGHTED;
    coll::Neighbourhood& around = graph->neighbourhood;
    for (const EdgeEnd& end : deliver_ends(comm_old, ends_for)) {
        (end.is_outgoing != 0 ? around.destinations : around.sources).push_back(end.other);
        (end.is_outgoing != 0 ? graph->destination_weights : graph->source_weights).push_back(end.weight);
    }
    comm_dist_graph = with_distributed_graph(comm_old, graph, info);
}

void call::dist_graph_neighbors_count(Communicator& comm, int& indegree, int& outdegree, int& weighted)
{
    const Topology& graph = topology_of(comm, MPI_DIST_GRAPH);
    indegree = static_cast<int>(graph.neighbourhood.sources.size());
    outdegree = static_cast<int>(graph.neighbourhood.destinations.size());
    weighted = graph.is_weighted ? 1 : 0;
}

void call::dist_graph_neighbors(Communicator& comm, int maxindegree, Array<int> sources,
                                Array<int> sourceweights, int maxoutdegree, Array<int> destinations,
                                Array<int> destweights)
{
    const Topology& graph = topology_of(comm, MPI_DIST_GRAPH);
    const auto wants = [&graph](const Array<int>& weights) {
        return graph.is_weighted && weights.address() != MPI_UNWEIGHTED &&
               weights.address() != MPI_WEIGHTS_EMPTY;
    };
    copy_out(as_given(graph.neighbourhood.sources), sources, maxindegree);
    copy_out(as_given(graph.neighbourhood.destinations), destinations, maxoutdegree);
    if (wants(sourceweights)) {
        copy_out(graph.source_weights, sourceweights, maxindegree);
    }
    if (wants(destweights)) {
        copy_out(graph.destination_weights, destweights, maxoutdegree);
    }
}

} // namespace moor::mpi
