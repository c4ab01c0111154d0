// The wording of the FailoverManager's messages to the user. Each is one line.
#pragma once

#include "hub/probe_scheduler.hpp"
#include "hub/proved_network.hpp"
#include "rpc/failover_messages.hpp"

#include <string>
#include <vector>

namespace moor::hub {

class FailoverText {
public:
    explicit FailoverText(const ProvedNetwork& network) : layout_(network.layout), choice_(network.choice) {}

    // Causes, for `ports_disabled`.
    std::string failed_probe(std::uint8_t rail, const plan::FailedProbe& probe) const;
    std::string rail_error(const rpc::RailError& error) const;

    // "ib0 on n2 has no carrier; traffic continues on eno2". Those nodes now use the `remaining` ports.
    std::string ports_disabled(const std::vector<std::string>& causes,
                               const std::vector<plan::NicPort>& remaining, bool has_moved) const;

    // "ib0 on n2 works again, and the job has taken it back"
    std::string ports_enabled(const std::vector<plan::NicPort>& ports, bool is_in_use) const;

    std::string unusable_rail(const ProbeOutcome& outcome) const;
    std::string reconnecting(const rpc::RailError& error) const;

    // The rank's whole message, which may have further lines.
    std::string fatal_rail_error(const rpc::RailError& error) const;

private:
    const plan::Interface& interface_at(const plan::NicPort& port) const;
    std::string name_of(const plan::NicPort& port) const;

    const JobLayout& layout_;
    const planner::NetworkChoice& choice_;
};

} // namespace moor::hub
