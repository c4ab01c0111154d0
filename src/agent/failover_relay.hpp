// An agent's part in moving a job between rails: it passes the hub's epochs on to the ranks.
#pragma once

#include "agent/local_ranks.hpp"
#include "os/mapping.hpp"
#include "rpc/hub_connection.hpp"

namespace moor::agent {

class FailoverRelay {
public:
    FailoverRelay(rpc::HubConnection& hub, LocalRanks& slots) : hub_(hub), slots_(slots) {}

    // Both ignore the messages that are not about rails.
    void hear_hub(const rpc::Frame& frame);
    void hear_rank(const rpc::Frame& frame);

private:
    rpc::HubConnection& hub_;
    LocalRanks& slots_;
    os::Mapping announcement_;
};

} // namespace moor::agent
