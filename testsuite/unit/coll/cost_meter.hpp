// Measures the messages, bytes and rounds of each collective, for the tests and for contrib/bench/scale.cpp.
#pragma once

#include "testsuite/unit/coll/simulated_job.hpp"

namespace moor::unit {

// The maximum that any one rank sent, and the total over the network. Bytes include headers.
struct Cost {
    Count packets = 0;
    Bytes bytes = 0;
    Count network_packets = 0;
    Bytes network_bytes = 0;
    Count rounds = 0; // the longest chain of dependent network messages
};

struct Arguments {
    Values first;
    Values second;
    datatype::Buffer own;
    coll::Blocks blocks;
    coll::Blocks more_blocks;
    coll::Operands operands;
};

using Collective = std::function<coll::Task(coll::Exchange&, const Arguments&)>;

inline Cost cost_of(const Placement& placement, Count count, Count blocks, const Collective& collective)
{
    SimulatedJob job(placement, {});
    std::vector<Arguments> arguments(job.size());
    job.run([&](Rank process, coll::Exchange& exchange) {
        Arguments& own = arguments[process];
        own.first.resize(count * blocks);
        own.second.resize(count * blocks);
        own.own = datatype::plain_bytes(own.first.data(), count * 8);
        own.blocks = {datatype::plain_bytes(own.second.data(), count * 8), count * 8};
        own.more_blocks = {own.own, count * 8};
        own.operands = {own.first.data(), own.second.data(), count};
        return collective(exchange, own);
    });

    Cost cost = {.rounds = job.cluster.network().round()};
    for (Rank process = 0; process < job.size(); process++) {
        const channel::Traffic& traffic = job.cluster[process].traffic();
        cost.packets = std::max<Count>(cost.packets, traffic.network_packets + traffic.shm_packets);
        cost.bytes = std::max<Bytes>(cost.bytes, traffic.network_bytes() + traffic.shm_bytes);
        cost.network_packets += traffic.network_packets;
        cost.network_bytes += traffic.network_bytes();
    }
    return cost;
}

inline const coll::Reduction counted_sum(datatype::Operation::sum, layout_of(datatype::Element::uint64));
inline const std::vector<Count> equal_shares;

namespace collective {

inline const Collective barrier = [](auto& exchange, auto&) { return coll::barrier(exchange); };
inline const Collective broadcast = [](auto& exchange, auto& given) {
    return coll::broadcast(exchange, given.own, 3);
};
inline const Collective scatter = [](auto& exchange, auto& given) {
    return coll::scatter(exchange, given.own, given.blocks, 3);
};
inline const Collective gather = [](auto& exchange, auto& given) {
    return coll::gather(exchange, given.own, given.blocks, 3);
};
inline const Collective scatterv = [](auto& exchange, auto& given) {
    return coll::scatterv(exchange, given.own, given.blocks, 3);
};
inline const Collective gatherv = [](auto& exchange, auto& given) {
    return coll::gatherv(exchange, given.own, given.blocks, 3);
};
inline const Collective allgather = [](auto& exchange, auto& given) {
    return coll::allgather(exchange, given.own, given.blocks);
};
inline const Collective alltoall = [](auto& exchange, auto& given) {
    return coll::alltoall(exchange, given.more_blocks, given.blocks);
};
inline const Collective reduce = [](auto& exchange, auto& given) {
    return coll::reduce(exchange, given.operands, counted_sum, 3);
};
inline const Collective allreduce = [](auto& exchange, auto& given) {
    return coll::allreduce(exchange, given.operands, counted_sum);
};
inline const Collective reduce_scatter = [](auto& exchange, auto& given) {
    return coll::reduce_scatter(exchange, given.operands, equal_shares, counted_sum);
};
inline const Collective scan = [](auto& exchange, auto& given) {
    return coll::scan(exchange, given.operands, counted_sum, coll::Prefix::inclusive);
};

} // namespace collective

} // namespace moor::unit
