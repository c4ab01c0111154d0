// The networks that a job could use, in order of merit.
#pragma once

#include "plan/job.hpp"

namespace moor::plan {

// One interface of one node, by positions in its record.
struct Member {
    static constexpr std::uint8_t no_address = 255;

    std::uint8_t interface = 0;
    std::uint8_t address = no_address;
};

// Interfaces that seem to belong together, with at least one on every node.
struct Network {
    std::string name; // "ib0"; "ib0+ib1" for several on a node; "ib0/ibp3s0" where nodes differ
    std::vector<Member> members;
    std::vector<std::uint32_t> starts = {0}; // node n has members[starts[n]] up to members[starts[n + 1]]
    bool one_subnet = false;

    std::span<const Member> on(std::size_t node) const
    {
        return std::span(members).subspan(starts[node], starts[node + 1] - starts[node]);
    }
};

// A provider stack on a network.
struct Candidate {
    std::string provider;
    std::size_t network = 0; // its position in the ranking's networks
    bool opaque = false;

    // Why the records alone rule it out, and what to do about that. Empty if it can be tried.
    std::string flaw = {};
    std::string advice = {};

    std::string merit_lacked = {}; // why it ranks below the best that can be tried
};

// Something that never became a candidate.
struct Rejection {
    std::string subject; // an interface or a provider
    std::string reason;
};

struct Ranking {
    std::vector<Network> networks;
    std::vector<Candidate> candidates; // best first; a flawed one stands where it would if it worked
    std::vector<Rejection> rejections;
};

Ranking rank_candidates(const Job& job);

} // namespace moor::plan
