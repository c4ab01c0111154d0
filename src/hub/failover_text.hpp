// The wording of the messages to the user about paths, ports and rails. Each is one line.
#pragma once

#include "hub/path_evidence.hpp"
#include "hub/probe_scheduler.hpp"
#include "hub/proved_network.hpp"

#include <string>
#include <vector>

namespace moor::hub {

class FailoverText {
public:
    explicit FailoverText(const ProvedNetwork& network) : layout_(network.layout), choice_(network.choice) {}

    // A cause: "nothing passes between ib0 on n1 and ib0 on n2", or "... ib0 on n2 and 3 other ports".
    std::string path_fault(const PathFault& fault) const;
    std::vector<std::string> path_faults(const std::vector<PathFault>& faults) const;

    // "ib0 on n2 has no carrier; traffic continues on eno2". Those nodes now use the `remaining` ports.
    std::string moved(const std::vector<std::string>& causes,
                      const std::vector<plan::NicPort>& remaining) const;
    std::string not_needed(const std::vector<std::string>& causes,
                           const std::vector<plan::NicPort>& remaining) const;

    // For the other outcomes of a PathEvent.
    std::string reconnected(const std::vector<PathFault>& faults) const;
    std::string stayed(const std::vector<PathFault>& faults) const;
    std::string stuck(const std::vector<PathFault>& faults) const;

    // "ib0 on n2 works again, and the job has taken it back"
    std::string ports_enabled(const std::vector<plan::NicPort>& ports, bool is_in_use) const;

    std::string unusable_rail(const ProbeOutcome& outcome) const;
    std::string rail_works_now(std::uint8_t rail) const;

private:
    std::string failed_probe(std::uint8_t rail, const plan::FailedProbe& probe) const;
    std::string interface_names(const std::vector<plan::NicPort>& ports) const;
    const plan::Interface& interface_at(const plan::NicPort& port) const;
    std::string name_of(const plan::NicPort& port) const;

    const JobLayout& layout_;
    const planner::NetworkChoice& choice_;
};

} // namespace moor::hub
