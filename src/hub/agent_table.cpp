#include "hub/agent_table.hpp"

#include "os/tcp_socket.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"

#include <set>

namespace moor::hub {

AgentTable::AgentTable(os::EventLoop& loop, const rpc::HubContact& contact, Handlers handlers)
    : handlers_(std::move(handlers)),
      listener_(loop, contact.secret, std::bind_front(&AgentTable::admit, this))
{
}

void AgentTable::broadcast(const rpc::Packet& packet)
{
    for (Node& node : nodes_) {
        if (node.connection) {
            node.connection->send(packet);
        }
    }
}

std::vector<Rank> AgentTable::missing_ranks() const
{
    std::vector<Rank> missing;
    for (Rank rank = 0; rank < std::ssize(node_of_rank_); rank++) {
        if (node_of_rank_[rank] == nullptr) {
            missing.push_back(rank);
        }
    }
    return missing;
}

std::string AgentTable::describe(const std::vector<Rank>& ranks) const
{
    std::set<std::string> names;
    for (const Rank rank : ranks) {
        if (const Node* owner = node_of_rank_.at(rank)) {
            names.insert(owner->hello.node_name);
        }
    }
    const std::string folded = fold_names(std::vector(names.begin(), names.end()));
    return format_ranks(ranks) + (names.empty() ? "" : " on " + folded);
}

void AgentTable::send(NodeId node, const rpc::Packet& packet)
{
    if (const auto& connection = nodes_by_id_.at(plan::index_of(node))->connection) {
        connection->send(packet);
    }
}

bool AgentTable::has_backlog(NodeId node) const
{
    const auto& connection = nodes_by_id_.at(plan::index_of(node))->connection;
    return connection && connection->has_backlog();
}

void AgentTable::set_ack_timeout(NodeId node, Duration timeout)
{
    if (const auto& connection = nodes_by_id_.at(plan::index_of(node))->connection) {
        os::set_ack_timeout(connection->descriptor(), timeout);
    }
}

bool AgentTable::is_unreachable(NodeId node) const
{
    const auto& connection = nodes_by_id_.at(plan::index_of(node))->connection;
    return connection && os::is_retransmitting(connection->descriptor());
}

void AgentTable::disconnect(NodeId node)
{
    if (std::exchange(nodes_by_id_.at(plan::index_of(node))->connection, nullptr)) {
        connected_--;
        has_disconnected_any_ = true;
    }
}

void AgentTable::admit(rpc::Hello hello, std::unique_ptr<rpc::AsyncConnection> connection)
{
    if (node_of_rank_.empty()) {
        node_of_rank_.resize(hello.size);
    }
    for (const Rank rank : hello.ranks) {
        if (hello.size != std::ssize(node_of_rank_) || rank < 0 || rank >= hello.size) {
            fail("{} claims rank {} of {}, in a job of {} ranks", hello.node_name, rank, hello.size,
                 node_of_rank_.size());
        }
        if (node_of_rank_[rank] != nullptr) {
            return; // the same agent by a second route, or a restarted one: only the first connection counts
        }
    }

    Node& node = nodes_.emplace_back(Node{std::move(hello), std::move(connection)});
    for (const Rank rank : node.hello.ranks) {
        node_of_rank_[rank] = &node;
    }
    joined_ranks_ += node.hello.ranks.size();
    connected_++;
    node.connection->set_handlers(
        {[this, &node](const rpc::Frame& frame) { handlers_.received(node, frame); },
         [this, &node](const std::string&) {
             node.connection.reset();
             connected_--;
             handlers_.left(node);
         }});
    node.connection->send(rpc::Kind::admitted);
    if (joined_ranks_ == node_of_rank_.size() && !is_complete()) {
        number_nodes();
        listener_.close(); // its port may be one of the few that srun has
    }
    handlers_.joined(node);
}

void AgentTable::number_nodes()
{
    std::vector<NodeId> nodes_by_rank;
    for (Node* owner : node_of_rank_) {
        if (owner->hello.ranks.front() == std::ssize(nodes_by_rank)) {
            owner->id = static_cast<NodeId>(nodes_by_id_.size());
            nodes_by_id_.push_back(owner);
            layout_.node_names.push_back(owner->hello.node_name);
        }
        nodes_by_rank.push_back(owner->id);
    }
    layout_.placement = plan::Placement::of(nodes_by_rank);
}

} // namespace moor::hub
