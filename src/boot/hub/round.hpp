// One test of a proposed network: the nodes open trial endpoints, probe some paths, and vote.
#pragma once

#include "boot/hub/roster.hpp"
#include "plan/choice.hpp"

namespace moor::boot {

// A provider may answer over a connection that the other side made, which would hide a firewall that blocks
// one direction. So a pair of nodes is probed in one direction at a time, in two waves with fresh endpoints.
class Round {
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
        std::map<NodeId, std::vector<plan::Lane>> lanes = {};
    };

    // `counted` may destroy the round.
    Round(Loop& loop, Roster& roster, const plan::Choice& choice, Order order,
          std::function<void(std::vector<plan::Vote>)> counted);
    Round(const Round&) = delete;

    const Order& order() const { return order_; }

    // A node whose trial failed because its interface is down, or has lost its address.
    std::optional<NodeId> unplugged() const { return unplugged_; }

    void receive(NodeId node, Opened opened);
    void receive(NodeId node, Probed probed);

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

    Loop& loop_;
    Roster& roster_;
    const plan::Choice& choice_;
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
    Loop::Registration deadline_;
};

} // namespace moor::boot
