// Ranks the candidates: every provider stack on every network that a job could use.
#pragma once

#include "plan/fault_table.hpp"
#include "planner/networks.hpp"

namespace moor::planner {

// A provider stack on a network.
struct Candidate {
    std::string provider;
    std::size_t network = 0; // index into Ranking::networks
    bool opaque = false;

    // A fault that the node records already show. Such a candidate is never probed.
    std::optional<plan::Finding> known_fault = {};

    std::string why_ranked_lower = {}; // why it ranks below the best that can be tried
};

// Something that never became a candidate.
struct Rejection {
    std::string subject; // an interface or a provider
    std::string reason;
};

struct Ranking {
    std::vector<Network> networks;
    std::vector<Candidate> candidates; // best first; one with a known fault is ranked as if it worked
    std::vector<Rejection> mismatches; // what cannot work here, through nobody's fault
};

Ranking rank_candidates(const plan::Job& job);

// Every interface and provider that is in no candidate, with the reason.
std::vector<Rejection> rejections(const plan::Job& job, const Ranking& ranking);

} // namespace moor::planner
