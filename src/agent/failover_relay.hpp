// Relays the messages of rpc/failover_messages.hpp between the hub and the ranks of one run.
#pragma once

#include "agent/local_ranks.hpp"
#include "agent/path_event_filter.hpp"
#include "rpc/hub_connection.hpp"

namespace moor::agent {

class FailoverRelay {
public:
    FailoverRelay(rpc::HubConnection& hub, LocalRanks& ranks, int run) : hub_(hub), ranks_(ranks), run_(run)
    {
    }

    // Both ignore messages of other kinds.
    void on_hub_message(const rpc::Frame& frame);
    void on_rank_message(const rpc::Frame& frame);

private:
    bool is_in_run(const LocalRank& local) const;
    void deliver(const rpc::RelayedSignal& signal);

    rpc::HubConnection& hub_;
    LocalRanks& ranks_;
    int run_;
    PathEventFilter filter_;
};

} // namespace moor::agent
