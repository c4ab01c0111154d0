// The input of the network choice. A JSON report contains all of it, so the choice can be replayed.
#pragma once

#include "plan/node_record.hpp"
#include "plan/placement.hpp"
#include "plan/policy.hpp"
#include "plan/vote.hpp"

namespace moor::plan {

// The votes of one probe round, in which all nodes tried one provider on one network.
struct RoundResult {
    std::string provider;
    std::string network;     // planner::Network::name
    std::vector<Vote> votes; // sorted by node; a yes that carries no data is left out

    void fields(auto& visit)
    {
        visit("provider", provider);
        visit("network", network);
        visit("votes", votes);
    }
};

// How long one phase of start-up took, for the explanation.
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

    // There is only one node, but it chooses as if the job had more like it: for `moorctl explain`, or
    // because its peers are in other jobs.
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
