// Why an interface or a provider is not part of any candidate.
#pragma once

#include "planner/candidates.hpp"

namespace moor::planner {

struct Rejection {
    std::string subject; // an interface or a provider, with its nodes unless those are all: "eno1 on n[1-2]"
    std::string reason;
};

// The ranking's mismatches, followed by every interface and provider that is in no candidate.
std::vector<Rejection> rejections(const plan::Job& job, const Ranking& ranking);

// Only the interfaces that are in no candidate and in no mismatch.
std::vector<Rejection> rejected_interfaces(const plan::Job& job, const Ranking& ranking);

// Only the providers that the site denies.
std::vector<Rejection> denied_providers(const plan::Job& job);

} // namespace moor::planner
