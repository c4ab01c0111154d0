// A node's NVIDIA GPUs, and how far they are from its NICs.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>

namespace moor::plan {

// A GPU's *index* is its position among all of the node's GPUs, in the order of their PCI addresses.
struct Gpu {
    std::string pci_address; // "0000:07:00.0"
    int minor = 0;           // the N of /dev/nvidiaN, which need not be its index
    std::string uuid = {};   // "GPU-8f6d..."; only the agent needs it, so `fields` leaves it out

    void fields(auto& visit)
    {
        visit("pci_address", pci_address);
        visit("minor", minor);
    }
};

// The parts of a node that may contain two devices, from the smallest.
enum class Enclosure : std::uint8_t { pcie_switch, host_bridge, numa_node, package, machine };

constexpr auto names_of(Enclosure)
{
    return std::array{"PCIe switch", "host bridge", "NUMA node", "package", "machine"};
}

// From a GPU to a NIC. The default is the farthest, and also stands for an unknown distance.
struct GpuDistance {
    Enclosure shared = Enclosure::machine; // the smallest that contains both
    std::uint8_t bridges = 0;              // from the GPU up to a shared switch, since switches may be nested

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const GpuDistance&, const GpuDistance&) = default;

    void fields(auto& visit)
    {
        visit("shared", shared);
        visit("bridges", bridges);
    }
};

} // namespace moor::plan
