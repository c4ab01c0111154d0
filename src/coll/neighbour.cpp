// The neighbourhood collectives. All of them are an all-to-all along the edges of a topology.
#include "coll/collectives.hpp"

namespace moor::coll {

// All messages start at once. In an arbitrary graph, a throttle could deadlock.
Task neighbour_alltoall(Exchange& exchange, const Neighbourhood& neighbourhood, const Blocks& outgoing,
                        const Blocks& incoming)
{
    for (Rank edge = 0; edge < std::ssize(neighbourhood.destinations); edge++) {
        if (neighbourhood.destinations[edge] != Neighbourhood::proc_null) {
            exchange.send(neighbourhood.destinations[edge], outgoing[edge]);
        }
    }
    for (Rank index = 0; index < std::ssize(neighbourhood.sources); index++) {
        const Rank edge = neighbourhood.is_cartesian ? index ^ 1 : index;
        if (neighbourhood.sources[edge] != Neighbourhood::proc_null) {
            exchange.receive(neighbourhood.sources[edge], incoming[edge], Exchange::Fit::up_to);
        }
    }
    co_await exchange;
}

} // namespace moor::coll
