#include "hub/hang_detector.hpp"

#include "diagnose/hang_report.hpp"

namespace moor::hub {
namespace {

// Longer than an agent waits for its ranks.
constexpr auto rank_state_timeout = std::chrono::seconds(4);

} // namespace

HangDetector::HangDetector(const JobLayout& layout, Actions& actions)
    : layout_(layout), actions_(actions), stalls_(layout.node_count())
{
}

// The count of packets that the ranks have sent tells one stall from the next.
void HangDetector::on_stalled(NodeId node, const rpc::Stalled& stalled, bool has_outage)
{
    const std::optional<rpc::Stalled> job_stall = stalls_.add(plan::index_of(node), stalled);
    if (!job_stall) {
        return;
    }
    const bool is_known = last_hang_ && last_hang_->packets == job_stall->packets;
    if (is_known && last_hang_->needs_other_jobs) {
        actions_.add(action::ReportHang{*last_hang_});
    } else if (!is_known && !has_outage) {
        suspected_ = job_stall;
        start_query();
    }
}

void HangDetector::on_status_request(std::optional<NodeId> requester)
{
    if (requester) {
        requesters_.insert(*requester);
    }
    start_query();
}

void HangDetector::on_node_state(NodeId node, rpc::NodeState state)
{
    const std::size_t index = plan::index_of(node);
    if (index < nodes_.size() && nodes_[index].ranks.empty()) {
        nodes_[index] = std::move(state);
        if (++answers_ == nodes_.size()) {
            finish_query();
        }
    }
}

void HangDetector::start_query()
{
    if (nodes_.empty()) {
        nodes_.resize(layout_.node_count());
        answers_ = 0;
        actions_.start_timer({Timer::Kind::rank_states}, rank_state_timeout);
        actions_.broadcast(rpc::Kind::query_rank_states);
    }
}

void HangDetector::finish_query()
{
    actions_.cancel_timer({Timer::Kind::rank_states});
    std::vector<rpc::NodeState> nodes = std::exchange(nodes_, {});
    for (const NodeId id : layout_.nodes()) {
        if (rpc::NodeState& node = nodes[plan::index_of(id)]; node.ranks.empty()) {
            node.name = layout_.name_of(id);
            for (const Rank rank : layout_.placement.ranks_on(id)) {
                node.ranks.push_back({rank});
            }
        }
    }

    const std::optional<rpc::Stalled> suspected = std::exchange(suspected_, std::nullopt);
    if (suspected && (last_hang_ = diagnose::find_hang(nodes))) {
        last_hang_->packets = suspected->packets;
        actions_.add(action::ReportHang{*last_hang_});
    }
    actions_.add(action::ReplyWithStatus{std::move(nodes), std::exchange(requesters_, {})});
}

} // namespace moor::hub
