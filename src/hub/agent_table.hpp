// The hub's lines to its agents, from whose hellos it learns the job's layout.
#pragma once

#include "rpc/auth_listener.hpp"
#include "rpc/messages.hpp"

#include <list>

namespace moor::hub {

class AgentTable {
public:
    struct Node {
        rpc::Hello hello;
        std::unique_ptr<rpc::AsyncConnection> line; // none once the agent has gone
        NodeId id = {};                             // set when the roster is complete
    };

    struct Handlers {
        std::function<void(Node&)> arrived;
        std::function<void(Node&, const rpc::Frame&)> received;
        std::function<void(Node&)> left;
    };

    AgentTable(os::EventLoop& loop, const rpc::HubContact& invitation, Handlers handlers);
    AgentTable(const AgentTable&) = delete;

    void listen(os::Descriptor socket) { gate_.listen(std::move(socket)); }

    bool has_agents() const { return connected_ > 0; }
    void broadcast(const rpc::Packet& packet);
    std::vector<Rank> missing_ranks() const;

    // "rank 3 on n2", or "ranks 2-5 on n[2-3]". They must ascend.
    std::string describe(const std::vector<Rank>& ranks) const;

    // Every rank's node has come. The nodes are then numbered in the order of their first ranks.
    bool is_complete() const { return !numbered_.empty(); }
    std::size_t size() const { return numbered_.size(); }
    const plan::Placement& placement() const { return placement_; }
    const std::string& name_of(NodeId node) const;
    void send(NodeId node, const rpc::Packet& packet);

    // The node is lost if its kernel acknowledges nothing for that long. Zero restores TCP's own patience.
    void limit_silence(NodeId node, Duration limit);

    // Whether the node's kernel has left something unacknowledged. A stopped agent's kernel never does.
    bool is_unreachable(NodeId node) const;

    // Hangs up on a node that cannot be reached, and tells no handler.
    void abandon(NodeId node);
    bool has_abandoned_any() const { return has_abandoned_any_; }

private:
    void admit(rpc::Hello hello, std::unique_ptr<rpc::AsyncConnection> line);
    void number_nodes();

    Handlers handlers_;
    rpc::AuthListener gate_;
    std::list<Node> nodes_;
    std::size_t connected_ = 0;
    bool has_abandoned_any_ = false;
    std::vector<Node*> homes_; // by rank
    std::size_t housed_ = 0;
    std::vector<Node*> numbered_;
    plan::Placement placement_;
};

} // namespace moor::hub
