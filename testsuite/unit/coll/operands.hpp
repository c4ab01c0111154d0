// Each collective as a subject of counting, for the tests and for contrib/bench/scale.cpp.
#pragma once

#include "testsuite/unit/coll/simulated_job.hpp"

namespace moor::unit {

// The most that any one rank sent, and the network's total. Bytes include headers.
struct Cost {
    Count packets = 0;
    Bytes bytes = 0;
    Count network_packets = 0;
    Bytes network_bytes = 0;
    Count rounds = 0; // the longest chain of crossings of the network
};

struct Supplies {
    Values first;
    Values second;
    datatype::Buffer own;
    coll::Blocks blocks;
    coll::Blocks more_blocks;
    coll::Operands operands;
};

using Subject = std::function<coll::Task(coll::Exchange&, const Supplies&)>;

inline Cost cost_of(const Placement& placement, Count count, Count blocks, const Subject& subject)
{
    Party party(placement, {});
    std::vector<Supplies> supplies(party.size());
    party.run([&](Rank process, coll::Exchange& exchange) {
        Supplies& own = supplies[process];
        own.first.resize(count * blocks);
        own.second.resize(count * blocks);
        own.own = datatype::plain_bytes(own.first.data(), count * 8);
        own.blocks = {datatype::plain_bytes(own.second.data(), count * 8), count * 8};
        own.more_blocks = {own.own, count * 8};
        own.operands = {own.first.data(), own.second.data(), count};
        return subject(exchange, own);
    });

    Cost cost = {.rounds = party.cluster.network().round()};
    for (Rank process = 0; process < party.size(); process++) {
        const channel::Traffic& traffic = party.cluster[process].traffic();
        cost.packets = std::max<Count>(cost.packets, traffic.network_packets + traffic.shm_packets);
        cost.bytes = std::max<Bytes>(cost.bytes, traffic.network_bytes() + traffic.shm_bytes);
        cost.network_packets += traffic.network_packets;
        cost.network_bytes += traffic.network_bytes();
    }
    return cost;
}

inline const coll::Reduction counted_sum(datatype::Operation::sum, layout_of(datatype::Element::uint64));
inline const std::vector<Count> equal_shares;

namespace subject {

inline const Subject barrier = [](auto& exchange, auto&) { return coll::barrier(exchange); };
inline const Subject broadcast = [](auto& exchange, auto& with) {
    return coll::broadcast(exchange, with.own, 3);
};
inline const Subject scatter = [](auto& exchange, auto& with) {
    return coll::scatter(exchange, with.own, with.blocks, 3);
};
inline const Subject gather = [](auto& exchange, auto& with) {
    return coll::gather(exchange, with.own, with.blocks, 3);
};
inline const Subject scatterv = [](auto& exchange, auto& with) {
    return coll::scatterv(exchange, with.own, with.blocks, 3);
};
inline const Subject gatherv = [](auto& exchange, auto& with) {
    return coll::gatherv(exchange, with.own, with.blocks, 3);
};
inline const Subject allgather = [](auto& exchange, auto& with) {
    return coll::allgather(exchange, with.own, with.blocks);
};
inline const Subject alltoall = [](auto& exchange, auto& with) {
    return coll::alltoall(exchange, with.more_blocks, with.blocks);
};
inline const Subject reduce = [](auto& exchange, auto& with) {
    return coll::reduce(exchange, with.operands, counted_sum, 3);
};
inline const Subject allreduce = [](auto& exchange, auto& with) {
    return coll::allreduce(exchange, with.operands, counted_sum);
};
inline const Subject reduce_scatter = [](auto& exchange, auto& with) {
    return coll::reduce_scatter(exchange, with.operands, equal_shares, counted_sum);
};
inline const Subject scan = [](auto& exchange, auto& with) {
    return coll::scan(exchange, with.operands, counted_sum, coll::Prefix::inclusive);
};

} // namespace subject

} // namespace moor::unit
