// The hub's connections to its agents. It learns the job's layout from their Hello messages.
#pragma once

#include "hub/job_layout.hpp"
#include "rpc/auth_listener.hpp"
#include "rpc/messages.hpp"

#include <functional>
#include <list>
#include <memory>

namespace moor::hub {

class AgentTable {
public:
    struct Node {
        rpc::Hello hello;
        std::unique_ptr<rpc::AsyncConnection> connection; // none once the agent has gone
        NodeId id = {};                                   // set when the table is complete
    };

    struct Handlers {
        std::function<void(Node&)> joined;
        std::function<void(Node&, const rpc::Frame&)> received;
        std::function<void(Node&)> left;
    };

    AgentTable(os::EventLoop& loop, const rpc::HubContact& contact, Handlers handlers);
    AgentTable(const AgentTable&) = delete;

    void listen(os::Descriptor socket) { listener_.listen(std::move(socket)); }

    bool has_agents() const { return connected_ > 0; }
    void broadcast(const rpc::Packet& packet);
    std::vector<Rank> missing_ranks() const;

    // "rank 3 on n2", or "ranks 2-5 on n[2-3]". The ranks must be in ascending order.
    std::string describe(const std::vector<Rank>& ranks) const;

    // Whether the agents of all ranks have joined. Only then are the nodes numbered, in the order of their
    // first ranks, and only then do the calls below work.
    bool is_complete() const { return !nodes_by_id_.empty(); }
    const JobLayout& layout() const { return layout_; }
    std::size_t size() const { return layout_.node_count(); }
    const plan::Placement& placement() const { return layout_.placement; }
    const std::string& name_of(NodeId node) const { return layout_.name_of(node); }
    void send(NodeId node, const rpc::Packet& packet);

    // Whether messages are waiting for room in that agent's socket.
    bool has_backlog(NodeId node) const;

    // The connection fails if the node's kernel acknowledges nothing for that long. Zero is TCP's default.
    void set_ack_timeout(NodeId node, Duration timeout);

    // Whether TCP is retransmitting to that node. A stopped agent's kernel still acknowledges.
    bool is_unreachable(NodeId node) const;

    // Closes the connection to an unreachable node, without calling the `left` handler.
    void disconnect(NodeId node);
    bool has_disconnected_any() const { return has_disconnected_any_; }

private:
    void admit(rpc::Hello hello, std::unique_ptr<rpc::AsyncConnection> connection);
    void number_nodes();

    Handlers handlers_;
    rpc::AuthListener listener_;
    std::list<Node> nodes_;
    std::size_t connected_ = 0;
    bool has_disconnected_any_ = false;
    std::vector<Node*> node_of_rank_; // null until that rank's agent has joined
    std::size_t joined_ranks_ = 0;
    std::vector<Node*> nodes_by_id_;
    JobLayout layout_;
};

} // namespace moor::hub
