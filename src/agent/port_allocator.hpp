// This node's ports: one for each rank, and one for the probes.
#pragma once

#include "os/port_lock.hpp"
#include "plan/node_record.hpp"
#include "rpc/step_config.hpp"

namespace moor::agent {

class PortAllocator {
public:
    explicit PortAllocator(const rpc::AgentConfig& brief) : brief_(brief) {}

    // Fills in the record's ports, or its error. They come from the policy's range if it has one; otherwise
    // from Slurm's reserved ports, and beyond those from the default range. A later run keeps the same.
    void provide(plan::NodeRecord& record, const plan::Policy& policy, const plan::Inventory& inventory);

    std::uint16_t probe_port() const { return ports_.empty() ? 0 : ports_.back(); }

    // For probes over UDP once the heartbeats have the other. It is claimed on first need.
    std::uint16_t second_probe_port();

    // 0 if there is none.
    std::uint16_t another();

private:
    os::PortLocks::Test test() const;

    const rpc::AgentConfig& brief_;
    Ports ranges_;
    std::vector<IpAddress> addresses_;
    std::optional<os::PortLocks> claims_;
    std::vector<std::uint16_t> ports_;
    std::uint16_t second_probe_port_ = 0;
};

} // namespace moor::agent
