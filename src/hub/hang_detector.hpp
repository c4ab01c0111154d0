// Collects what every rank waits for: when all ranks seem to have stalled, and when `moorctl status` asks.
// The report itself is worded in diagnose/hang_report.hpp.
#pragma once

#include "hub/actions.hpp"
#include "hub/job_layout.hpp"
#include "rpc/wait_messages.hpp"

#include <optional>
#include <set>
#include <vector>

namespace moor::hub {

class HangDetector {
public:
    HangDetector(const JobLayout& layout, Actions& actions);
    HangDetector(const HangDetector&) = delete;

    // All ranks of that node have stalled. No hang is suspected while a network outage explains the stall.
    // A job that hangs by itself is reported once. A job that waits for other jobs is reported each time that
    // all its nodes repeat the message; see diagnose::JobTreeHangs.
    void on_stalled(NodeId node, const rpc::Stalled& stalled, bool has_outage);

    // `requester` is the agent that forwarded the request, or none if it came to the hub's own socket.
    void on_status_request(std::optional<NodeId> requester);

    void on_node_state(NodeId node, rpc::NodeState state);

    // Timer::Kind::rank_states has expired. The ranks of the nodes that have not answered count as unknown.
    void on_timer() { finish_query(); }

private:
    void start_query();
    void finish_query();

    const JobLayout& layout_;
    Actions& actions_;
    rpc::StallCounter stalls_;
    std::optional<rpc::Stalled> suspected_; // the stall that the query in progress is to confirm
    std::optional<rpc::Hang> last_hang_;

    // The query in progress. `nodes_` is empty if there is none.
    std::vector<rpc::NodeState> nodes_;
    std::size_t answers_ = 0;
    std::set<NodeId> requesters_;
};

} // namespace moor::hub
