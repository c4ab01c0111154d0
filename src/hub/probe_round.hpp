// One test of a proposed network: the nodes open trial endpoints, probe some paths, and vote.
#pragma once

#include "hub/agent_table.hpp"
#include "planner/network_choice.hpp"

namespace moor::hub {

// A provider may answer over a connection that the other side made, which would hide a firewall that blocks
// one direction. So a pair of nodes is probed in one direction at a time, in two waves with fresh endpoints.
class ProbeRound {
public:
    struct Order {
        std::vector<NodeId> nodes;
        std::vector<plan::Path> paths;
        Duration patience = {};
        bool persist = false;
        int first_wave = 0; // it may use the next number too
        Duration link_timeout = {};

        // For anything but the choice's current candidate.
        std::string provider = {};
        std::map<NodeId, std::vector<plan::Nic>> lanes = {};
    };

    // `counted` may destroy the round.
    ProbeRound(os::EventLoop& loop, AgentTable& roster, const planner::NetworkChoice& choice, Order order,
               std::function<void(std::vector<plan::Vote>)> counted);
    ProbeRound(const ProbeRound&) = delete;

    const Order& order() const { return order_; }

    // A node whose trial failed because its interface is down, or has lost its address.
    std::optional<NodeId> unplugged() const { return unplugged_; }

    void receive(NodeId node, rpc::EndpointsOpened opened);
    void receive(NodeId node, rpc::ProbeResult probed);

private:
    struct Part {
        plan::Vote vote;
        std::vector<plan::FabricAddress> addresses = {};
        bool awaited = false;
    };

    void open();
    void probe();
    void await_all(Duration patience);
    bool was_last(Part& part);
    void finish();

    os::EventLoop& loop_;
    AgentTable& roster_;
    const planner::NetworkChoice& choice_;
    Order order_;
    std::function<void(std::vector<plan::Vote>)> counted_;
    std::map<NodeId, Part> parts_;
    std::vector<plan::Path> this_wave_;
    std::vector<plan::Path> next_wave_;
    int wave_;
    std::size_t awaited_ = 0;
    Duration crowding_ = {}; // on the busiest node
    std::optional<NodeId> unplugged_;
    bool trial_failed_ = false;
    bool probe_failed_ = false;
    os::EventLoop::Registration deadline_;
};

} // namespace moor::hub
