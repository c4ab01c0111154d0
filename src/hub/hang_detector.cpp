#include "hub/hang_detector.hpp"

#include "diagnose/hang_report.hpp"

namespace moor::hub {
namespace {

// Longer than an agent waits for its ranks.
constexpr auto time_for_census = std::chrono::seconds(4);

} // namespace

HangDetector::HangDetector(os::EventLoop& loop, AgentTable& roster, std::function<rpc::JobStatus()> describe,
                           std::function<bool()> is_excused)
    : loop_(loop),
      roster_(roster),
      describe_(std::move(describe)),
      is_excused_(std::move(is_excused)),
      desk_(loop, rpc::StatusServer::hub_label(getpid()), [this] { begin(); }),
      stalls_(roster.size())
{
}

bool HangDetector::receive(NodeId node, const rpc::Frame& frame)
{
    const std::size_t index = plan::index_of(node);
    if (frame.kind == rpc::Kind::job_status) {
        askers_.insert(node);
        begin();
    } else if (frame.kind == rpc::Kind::stalled) {
        const std::optional<rpc::Stalled> all = stalls_.add(index, frame.as<rpc::Stalled>());
        const bool is_known = all && standstill_ && standstill_->packets == all->packets;
        if (is_known && standstill_->needs_other_jobs) {
            listener_(*standstill_);
        } else if (all && !is_known && !is_excused_()) {
            suspected_ = all;
            begin();
        }
    } else if (frame.kind != rpc::Kind::node_state) {
        return false;
    } else if (index < nodes_.size() && nodes_[index].ranks.empty()) {
        nodes_[index] = frame.as<rpc::NodeState>();
        if (++answers_ == nodes_.size()) {
            finish();
        }
    }
    return true;
}

void HangDetector::begin()
{
    if (nodes_.empty()) {
        nodes_.resize(roster_.size());
        answers_ = 0;
        deadline_ = loop_.after(time_for_census, [this] { finish(); });
        roster_.broadcast(rpc::Kind::query_rank_states);
    }
}

void HangDetector::finish()
{
    deadline_ = {};
    rpc::JobStatus status = describe_();
    status.serial = serial_;
    status.nodes = std::exchange(nodes_, {});
    for (std::uint32_t index = 0; index < status.nodes.size(); index++) {
        if (rpc::NodeState& node = status.nodes[index]; node.ranks.empty()) {
            node.name = roster_.name_of(NodeId{index});
            for (const Rank rank : roster_.placement().ranks_on(NodeId{index})) {
                node.ranks.push_back({rank});
            }
        }
    }

    const std::optional<rpc::Stalled> suspected = std::exchange(suspected_, std::nullopt);
    if (suspected && (standstill_ = diagnose::find_hang(status.nodes))) {
        standstill_->packets = suspected->packets;
        listener_(*standstill_);
    }
    const rpc::Packet answer = status;
    desk_.reply(answer);
    for (const NodeId node : std::exchange(askers_, {})) {
        roster_.send(node, answer);
    }
}

} // namespace moor::hub
