// Relays the failover protocol between the hub and the node's ranks. A halt is published in shared memory,
// where ranks see it without reading a socket. See rpc/failover_messages.hpp.
#pragma once

#include "agent/local_ranks.hpp"
#include "os/mapping.hpp"
#include "rpc/hub_connection.hpp"

namespace moor::agent {

class FailoverRelay {
public:
    FailoverRelay(rpc::HubConnection& hub, LocalRanks& ranks) : hub_(hub), ranks_(ranks) {}

    // Both ignore messages of other kinds.
    void on_hub_message(const rpc::Frame& frame);
    void on_rank_message(const rpc::Frame& frame);

private:
    rpc::HubConnection& hub_;
    LocalRanks& ranks_;
    os::Mapping announced_generation_;
};

} // namespace moor::agent
