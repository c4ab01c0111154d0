// Ranks the candidates: every provider stack on every network that a job could use.
#pragma once

#include "plan/fault_table.hpp"
#include "plan/plan.hpp"
#include "planner/networks.hpp"
#include "planner/provider_prechecks.hpp"
#include "planner/score.hpp"

namespace moor::planner {

// A provider stack on a network.
struct Candidate {
    std::string provider;
    std::size_t network = 0; // index into Ranking::networks
    bool opaque = false;

    // A fault that the node records already show. Such a candidate is never probed.
    std::optional<plan::Finding> known_fault = {};
    Obstacle obstacle = Obstacle::none;                            // behind the known fault
    std::vector<std::pair<NodeId, NetworkMember>> obstructed = {}; // the members that have it

    // A limit of its NICs that the job may exceed; see planner/nic_capacity.hpp.
    std::optional<plan::Finding> exceeded_limit = {};

    Score score = {};
    std::string why_ranked_lower = {}; // than the best candidate with no known fault
};

// A provider that cannot run on a network although nothing is broken, as when some nodes have no RDMA device.
struct Mismatch {
    std::string provider;
    std::size_t network = 0;
    std::string reason;
};

struct Ranking {
    std::vector<Network> networks;
    std::vector<Candidate> candidates; // best first; one with a known fault is ranked as if it worked
    std::vector<Mismatch> mismatches;
};

Ranking rank_candidates(const plan::Job& job);

// How the candidate uses one member of its network.
plan::Nic nic_of(const Candidate& candidate, const plan::NodeRecord& node, const NetworkMember& member);

} // namespace moor::planner
