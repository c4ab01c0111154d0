// Everything that a choice is made from. A report in JSON holds one, so the choice can be made again.
#pragma once

#include "plan/node_record.hpp"
#include "plan/placement.hpp"
#include "plan/policy.hpp"
#include "plan/vote.hpp"

namespace moor::plan {

struct RoundResult {
    std::string provider;
    std::string network;     // Network::name
    std::vector<Vote> votes; // a plain yes is left out

    void fields(auto& visit)
    {
        visit("provider", provider);
        visit("network", network);
        visit("votes", votes);
    }
};

// A part of start-up, for the explanation.
struct Phase {
    std::string name;
    std::chrono::microseconds time = {};

    void fields(auto& visit)
    {
        visit("name", name);
        visit("microseconds", time);
    }
};

struct Job {
    Policy policy;
    Placement placement;
    std::vector<NodeRecord> nodes; // by NodeId
    std::vector<RoundResult> rounds = {};
    std::vector<Phase> phases = {};

    // For `moorctl explain`: the one node chooses as it would among others like it.
    bool hypothetical = false;

    bool spans_nodes() const { return nodes.size() > 1 || hypothetical; }
    bool uses_network() const { return spans_nodes() || !policy.shared_memory; }

    bool has_errors() const
    {
        return !policy.errors.empty() ||
               std::ranges::any_of(nodes, [](const NodeRecord& node) { return !node.error.empty(); });
    }

    void fields(auto& visit)
    {
        visit("policy", policy);
        visit("placement", placement);
        visit("nodes", nodes);
        visit("rounds", rounds);
        visit("phases", phases);
        visit("hypothetical", hypothetical);
    }
};

} // namespace moor::plan
