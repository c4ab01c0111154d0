// Works out why one candidate network failed: which nodes are at fault, the likely cause, and what to try.
#pragma once

#include "diagnose/node_lists.hpp"
#include "planner/network_choice.hpp"

namespace moor::diagnose {

// The candidate's known fault, or the diagnosis of its failed round of network probes. None if it has
// neither.
std::optional<plan::Finding> diagnose_candidate(const planner::NetworkChoice& choice,
                                                const planner::Candidate& candidate);

// Diagnoses one of `probes`, which must not be empty. It prefers a probe whose target is among `suspects`.
plan::Finding diagnose_probes(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
                              std::span<const plan::FailedProbe> probes, const NodeSet& suspects);

// The diagnosis of a failed round, if the nodes' limits on locked memory explain it. That applies to failed
// probes too, since a node that is short of locked memory may open its endpoint and then never reply.
std::optional<plan::Finding> diagnose_lock_limits(const plan::Job& job, const plan::RoundResult& round);

std::vector<plan::FailedProbe> failed_probes(const plan::RoundResult& round);

// The nodes at either end of the probes.
NodeSet ends_of(std::span<const plan::FailedProbe> probes);

// The nodes that are most likely at fault: those that none of their probers reached, or else those that
// reached none of their targets, or else both ends of every probe.
NodeSet suspects_of(const plan::Job& job, std::span<const plan::FailedProbe> probes);

} // namespace moor::diagnose
