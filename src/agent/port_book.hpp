// This node's ports: one for each rank, and one for the probes.
#pragma once

#include "boot/ports.hpp"
#include "boot/step.hpp"
#include "plan/record.hpp"

namespace moor::agent {

class PortBook {
public:
    explicit PortBook(const boot::AgentBrief& brief) : brief_(brief) {}

    // Fills in the record's ports, or its error. They come from the policy's range if it has one; otherwise
    // from Slurm's reserved ports, and beyond those from the default range. A later run keeps the same.
    void provide(plan::NodeRecord& record, const plan::Policy& policy, const plan::Inventory& inventory);

    std::uint16_t probe_port() const { return ports_.empty() ? 0 : ports_.back(); }

    // For probes over UDP once the heartbeats have the other. It is claimed on first need.
    std::uint16_t second_probe_port();

    // 0 if there is none.
    std::uint16_t another();

private:
    boot::PortClaims::Test test() const;

    const boot::AgentBrief& brief_;
    plan::Ports ranges_;
    std::vector<plan::IpAddress> addresses_;
    std::optional<boot::PortClaims> claims_;
    std::vector<std::uint16_t> ports_;
    std::uint16_t second_probe_port_ = 0;
};

} // namespace moor::agent
