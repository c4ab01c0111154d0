#include "os/nic_traffic.hpp"

#include "os/kernel_file.hpp"
#include "util/parse_values.hpp"

#include <fmt/core.h>

namespace moor::os {

// Prefers the RDMA port's counters, which on some NICs include the netdev's traffic. port_xmit_data and
// port_rcv_data count in units of four bytes.
NicTraffic read_nic_traffic(const std::string& netdev, const std::string& rdma_port)
{
    const auto number_in = [](const std::string& path) {
        return static_cast<std::uint64_t>(parse_integer(read_kernel_file(path)).value_or(0));
    };
    if (const std::size_t colon = rdma_port.rfind(':'); colon != std::string::npos) {
        const std::string port = fmt::format("/sys/class/infiniband/{}/ports/{}/", rdma_port.substr(0, colon),
                                             rdma_port.substr(colon + 1));
        if (!read_kernel_file(port + "counters/port_xmit_data").empty()) {
            return {4 * number_in(port + "counters/port_xmit_data"),
                    4 * number_in(port + "counters/port_rcv_data")};
        }
        if (!read_kernel_file(port + "hw_counters/tx_bytes").empty()) {
            return {number_in(port + "hw_counters/tx_bytes"), number_in(port + "hw_counters/rx_bytes")};
        }
    }
    const std::string folder = fmt::format("/sys/class/net/{}/statistics/", netdev);
    return {number_in(folder + "tx_bytes"), number_in(folder + "rx_bytes")};
}

} // namespace moor::os
