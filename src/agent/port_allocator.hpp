// Allocates this node's TCP/UDP ports: one for each rank, and one for probes and heartbeats.
#pragma once

#include "os/port_lock.hpp"
#include "plan/node_record.hpp"
#include "rpc/step_config.hpp"

namespace moor::agent {

class PortAllocator {
public:
    explicit PortAllocator(const rpc::AgentConfig& config) : config_(config) {}

    // Fills in the record's ports, or its error. They come from the policy's range if it has one. Otherwise
    // they come from Slurm's reserved ports, and then from the default range. A later run reuses the same
    // ports.
    void allocate(plan::NodeRecord& record, const plan::Policy& policy, const plan::Inventory& inventory);

    std::uint16_t probe_port() const { return ports_.empty() ? 0 : ports_.back(); }

    // For probes over UDP, since the heartbeats use `probe_port`. It is allocated on first use.
    std::uint16_t second_probe_port();

    // For a rank that cannot use its planned port. Returns 0 if no port is left.
    std::uint16_t allocate_extra();

private:
    os::PortLocks::Test free_port_test() const;

    const rpc::AgentConfig& config_;
    Ports ranges_;
    std::vector<IpAddress> addresses_;
    std::optional<os::PortLocks> locks_;
    std::vector<std::uint16_t> ports_;
    std::uint16_t second_probe_port_ = 0;
};

} // namespace moor::agent
