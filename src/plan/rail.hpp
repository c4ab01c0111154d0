// A rail: one proved network, as one process is to use it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace moor::plan {

// What fi_getname returns and fi_av_insert takes: a sockaddr, or bytes that only the provider can read.
using FabricAddress = std::vector<std::byte>;

struct Rail {
    std::string provider;    // the whole stack, as libfabric spells it: "net", "verbs;ofi_rxm"
    std::string domain;      // libfabric's name for the NIC; empty lets the address decide
    std::string interface;   // the netdev, for messages
    FabricAddress address;   // where to open the endpoint; empty if the provider picks an opaque one
    std::string device = {}; // the RDMA device and port, such as "mlx5_0:1"; set only if there is no address
    bool gpu_direct = false; // ask for access to GPU memory, if the provider's row allows it
};

} // namespace moor::plan
