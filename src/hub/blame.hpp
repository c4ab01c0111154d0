// Turns the evidence of a fault into what the system log says of it. These are pure functions.
#pragma once

#include "diagnose/link_report.hpp"
#include "history/record.hpp"
#include "hub/path_evidence.hpp"
#include "planner/network_choice.hpp"

#include <span>

namespace moor::hub {

// `end` is the outage's own port.
history::Fault blame_outage(const diagnose::Outage& outage, const diagnose::PortView& end);

constexpr const char* failed_connection = "is on a connection that failed";

// Both ends of a path that failed by itself, which shows nothing about which is at fault.
std::vector<history::Fault> suspect_ends(const planner::NetworkChoice& choice, std::uint8_t rail,
                                         const plan::FailedProbe& probe);

// For what the ranks have reported.
std::vector<history::Fault> blame_paths(const planner::NetworkChoice& choice, const PathFault& fault);

// For a round in which all nodes probed their paths of that candidate.
std::vector<history::Fault> blame_probes(const planner::NetworkChoice& choice,
                                         const planner::Candidate& candidate,
                                         std::span<const plan::FailedProbe> probes);

// For the ports of that candidate on which no trial endpoint could be opened.
std::vector<history::Fault> blame_trials(const planner::NetworkChoice& choice,
                                         const planner::Candidate& candidate,
                                         std::span<const plan::NicPort> unopened);

// For a proved or failed choice. Nothing for a healthy job, and for one that only its settings have stopped.
std::optional<history::Event> event_at_start(const planner::NetworkChoice& choice);

} // namespace moor::hub
