#include "hub/agent_table.hpp"

#include "os/socket.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

#include <set>

namespace moor::hub {

AgentTable::AgentTable(os::EventLoop& loop, const rpc::HubContact& invitation, Handlers handlers)
    : handlers_(std::move(handlers)),
      gate_(loop, invitation.secret, std::bind_front(&AgentTable::admit, this))
{
}

void AgentTable::broadcast(const rpc::Packet& packet)
{
    for (Node& node : nodes_) {
        if (node.line) {
            node.line->send(packet);
        }
    }
}

std::vector<Rank> AgentTable::missing_ranks() const
{
    std::vector<Rank> missing;
    for (Rank rank = 0; rank < std::ssize(homes_); rank++) {
        if (homes_[rank] == nullptr) {
            missing.push_back(rank);
        }
    }
    return missing;
}

std::string AgentTable::describe(const std::vector<Rank>& ranks) const
{
    std::set<std::string> names;
    for (const Rank rank : ranks) {
        if (const Node* home = homes_.at(rank)) {
            names.insert(home->hello.node_name);
        }
    }
    const std::string folded = fold_names(std::vector(names.begin(), names.end()));
    return format_ranks(ranks) + (names.empty() ? "" : " on " + folded);
}

const std::string& AgentTable::name_of(NodeId node) const
{
    return numbered_.at(plan::index_of(node))->hello.node_name;
}

void AgentTable::send(NodeId node, const rpc::Packet& packet)
{
    if (const auto& line = numbered_.at(plan::index_of(node))->line) {
        line->send(packet);
    }
}

void AgentTable::limit_silence(NodeId node, Duration limit)
{
    if (const auto& line = numbered_.at(plan::index_of(node))->line) {
        os::set_ack_timeout(line->descriptor(), limit);
    }
}

bool AgentTable::is_unreachable(NodeId node) const
{
    const auto& line = numbered_.at(plan::index_of(node))->line;
    return line && os::is_retransmitting(line->descriptor());
}

void AgentTable::abandon(NodeId node)
{
    if (std::exchange(numbered_.at(plan::index_of(node))->line, nullptr)) {
        connected_--;
        has_abandoned_any_ = true;
    }
}

void AgentTable::admit(rpc::Hello hello, std::unique_ptr<rpc::AsyncConnection> line)
{
    if (homes_.empty()) {
        homes_.resize(hello.size);
    }
    for (const Rank rank : hello.ranks) {
        if (hello.size != std::ssize(homes_) || rank < 0 || rank >= hello.size) {
            fail("{} claims rank {} of {}, in a job of {} ranks", hello.node_name, rank, hello.size,
                 homes_.size());
        }
        if (homes_[rank] != nullptr) {
            return; // a second route, or an agent that was started anew: the loss of the first is what counts
        }
    }

    Node& node = nodes_.emplace_back(Node{std::move(hello), std::move(line)});
    for (const Rank rank : node.hello.ranks) {
        homes_[rank] = &node;
    }
    housed_ += node.hello.ranks.size();
    connected_++;
    node.line->set_handlers({[this, &node](const rpc::Frame& frame) { handlers_.received(node, frame); },
                             [this, &node](const std::string&) {
                                 node.line.reset();
                                 connected_--;
                                 handlers_.left(node);
                             }});
    node.line->send(rpc::Kind::admitted);
    if (housed_ == homes_.size() && !is_complete()) {
        number_nodes();
    }
    handlers_.arrived(node);
}

void AgentTable::number_nodes()
{
    std::vector<NodeId> nodes_by_rank;
    for (Node* home : homes_) {
        if (home->hello.ranks.front() == std::ssize(nodes_by_rank)) {
            home->id = static_cast<NodeId>(numbered_.size());
            numbered_.push_back(home);
        }
        nodes_by_rank.push_back(home->id);
    }
    placement_ = plan::Placement::of(nodes_by_rank);
}

} // namespace moor::hub
