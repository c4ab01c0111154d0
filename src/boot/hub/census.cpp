#include "boot/hub/census.hpp"

#include "boot/hub/waits.hpp"

namespace moor::boot {
namespace {

// Longer than an agent waits for its ranks.
constexpr auto time_for_census = std::chrono::seconds(4);

} // namespace

Census::Census(Loop& loop, Roster& roster, std::function<Status()> describe, std::function<bool()> is_excused)
    : loop_(loop),
      roster_(roster),
      describe_(std::move(describe)),
      is_excused_(std::move(is_excused)),
      desk_(loop, Desk::of_hub(getpid()), [this] { begin(); }),
      stalls_(roster.size())
{
}

bool Census::receive(NodeId node, const Frame& frame)
{
    const std::size_t index = plan::index_of(node);
    if (frame.kind == Kind::status) {
        askers_.insert(node);
        begin();
    } else if (frame.kind == Kind::stalled) {
        const std::optional<Stalled> all = stalls_.add(index, frame.as<Stalled>());
        const bool is_known = all && standstill_ && standstill_->packets == all->packets;
        if (is_known && standstill_->needs_other_jobs) {
            listener_(*standstill_);
        } else if (all && !is_known && !is_excused_()) {
            suspected_ = all;
            begin();
        }
    } else if (frame.kind != Kind::node_state) {
        return false;
    } else if (index < nodes_.size() && nodes_[index].ranks.empty()) {
        nodes_[index] = frame.as<NodeState>();
        if (++answers_ == nodes_.size()) {
            finish();
        }
    }
    return true;
}

void Census::begin()
{
    if (nodes_.empty()) {
        nodes_.resize(roster_.size());
        answers_ = 0;
        deadline_ = loop_.after(time_for_census, [this] { finish(); });
        roster_.broadcast(Kind::census);
    }
}

void Census::finish()
{
    deadline_ = {};
    Status status = describe_();
    status.serial = serial_;
    status.nodes = std::exchange(nodes_, {});
    for (std::uint32_t index = 0; index < status.nodes.size(); index++) {
        if (NodeState& node = status.nodes[index]; node.ranks.empty()) {
            node.name = roster_.name_of(NodeId{index});
            for (const Rank rank : roster_.placement().ranks_on(NodeId{index})) {
                node.ranks.push_back({rank});
            }
        }
    }

    const std::optional<Stalled> suspected = std::exchange(suspected_, std::nullopt);
    if (suspected && (standstill_ = find_standstill(status.nodes))) {
        standstill_->packets = suspected->packets;
        listener_(*standstill_);
    }
    const Packet answer = status;
    desk_.answer(answer);
    for (const NodeId node : std::exchange(askers_, {})) {
        roster_.send(node, answer);
    }
}

} // namespace moor::boot
