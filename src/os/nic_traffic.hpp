// The kernel's counts of the bytes that a NIC port has carried, for the whole node.
#pragma once

#include <cstdint>
#include <string>

namespace moor::os {

struct NicTraffic {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
};

// `rdma_port` is as in "mlx5_0:1", or empty. Counters that cannot be read are 0.
NicTraffic read_nic_traffic(const std::string& netdev, const std::string& rdma_port);

} // namespace moor::os
