// What a node has: its interfaces and GPUs, and what libfabric offers on the interfaces.
#pragma once

#include "plan/gpu.hpp"
#include "plan/nic_limits.hpp"
#include "util/cpu_set.hpp"
#include "util/ip_address.hpp"

namespace moor::plan {

enum class Medium : std::uint8_t {
    ethernet,
    infiniband,
    loopback,
    private_bridge, // a bridge with no port that leaves the node, such as docker0
    tunnel,         // a VPN, an overlay, or another device with no physical link
};

constexpr auto names_of(Medium)
{
    return std::array{"ethernet", "infiniband", "loopback", "private bridge", "tunnel"};
}

enum class Rdma : std::uint8_t { none, infiniband, roce, iwarp, omnipath, efa, slingshot };

constexpr auto names_of(Rdma)
{
    return std::array{"none", "InfiniBand", "RoCE", "iWARP", "Omni-Path", "EFA", "Slingshot"};
}

enum class LinkState : std::uint8_t {
    up,
    down,      // administratively down
    unplugged, // administratively up, with no carrier
    unmanaged, // an InfiniBand link that no subnet manager has activated
    enslaved,  // a member of a bond or a bridge; traffic must use the master
};

constexpr auto names_of(LinkState)
{
    return std::array{"up", "down", "unplugged", "unmanaged", "enslaved"};
}

// Whether the policy lets a job use an interface or a provider. `unselected` means that the selector leaves
// it out, and `denied` that the site's deny= forbids it.
enum class Verdict : std::uint8_t { allowed, unselected, denied };

constexpr auto names_of(Verdict)
{
    return std::array{"allowed", "unselected", "denied"};
}

// The result of matching an interface or a provider against the policy.
struct PolicyMatch {
    // The preference of something that is allowed although the selector does not list it.
    static constexpr std::uint8_t unlisted = 255;

    Verdict verdict = Verdict::allowed;
    std::uint8_t preference = 0; // the index of the matching term; lower is better
    bool named = false;          // the matching term is not a glob

    friend bool operator==(const PolicyMatch&, const PolicyMatch&) = default;

    void fields(auto& visit)
    {
        visit("verdict", verdict);
        visit("preference", preference);
        visit("named", named);
    }
};

// The RDMA side of an interface.
struct Device {
    std::string name; // mlx5_0
    std::uint8_t port = 1;
    Rdma kind = Rdma::none;
    std::string driver;                   // mlx5_core
    std::string inaccessible_file;        // a device file that this user needs but cannot open, if any
    std::optional<NicLimits> limits = {}; // set by planner::make_record, if libibverbs can open the device

    // Such as "0000:5e:00.0". Only planner::make_record needs it, so `fields` leaves it out.
    std::string pci_address = {};

    std::string with_port() const; // "mlx5_0:1"

    void fields(auto& visit)
    {
        visit("name", name);
        visit("port", port);
        visit("kind", kind);
        visit("driver", driver);
        visit("barrier", inaccessible_file);
        visit("limits", limits);
    }
};

// Providers add a suffix to the device's name: "mlx5_0-dgram", "rdmap0s6-rdm".
bool is_domain_of(std::string_view domain, std::string_view device);

// A netdev, an RDMA port, or the pair of them.
struct Interface {
    std::string name;        // empty for an RDMA port with no netdev
    std::uint32_t index = 0; // the kernel's interface index
    Medium medium = Medium::ethernet;
    LinkState state = LinkState::up;
    std::uint32_t speed = 0; // Mb/s; 0 if unknown
    std::uint32_t mtu = 0;
    bool management = false; // it carries the default route or the launcher's traffic
    std::vector<IpAddress> addresses = {};
    std::optional<Device> device = {};

    // The CPUs of each topology object that contains the NIC, from the smallest to the whole machine. Empty
    // if that is unknown, or would not affect the assignment of NICs.
    std::vector<CpuSet> nearby_cpus = {};

    // By the GPU's index. Empty if that would not affect the assignment of NICs or the explanation.
    std::vector<GpuDistance> gpu_distances = {};

    // rp_filter=1: the kernel drops a packet if the route back to its source uses another interface.
    bool strict_rp_filter = false;

    PolicyMatch match = {}; // set by planner::apply_policy

    std::string short_name() const; // the netdev's name, or else the device's
    std::string label() const;      // both names: "ib0 (mlx5_0:1)"

    GpuDistance distance_from_gpu(std::size_t gpu) const;

    // For a netdev that is stacked on `port`, as a bond is: takes its device, and its speed if this has none.
    void inherit_port(const Interface& port);

    void fields(auto& visit)
    {
        visit("name", name);
        visit("index", index);
        visit("medium", medium);
        visit("state", state);
        visit("speed", speed);
        visit("mtu", mtu);
        visit("management", management);
        visit("addresses", addresses);
        visit("device", device);
        visit("near", nearby_cpus);
        visit("gpu_distances", gpu_distances);
        visit("strict_paths", strict_rp_filter);
        visit("standing", match);
    }
};

struct Inventory {
    std::string name; // the survey sets the host name, which a launcher may replace with its node name
    std::vector<Interface> interfaces;
    std::vector<Gpu> gpus = {}; // see survey::add_gpus
};

// One entry of fi_getinfo's list. Duplicates are harmless.
struct ProviderEntry {
    std::string provider;                 // fabric_attr->prov_name
    std::string domain;                   // domain_attr->name
    IpAddress address = {};               // from src_addr; none if that is not an IP address
    bool rma = false;                     // FI_RMA is among its capabilities
    std::string device = {};              // nic->device_attr->name, if the provider fills it in
    std::string pci_address = {};         // from nic->bus_attr, likewise
    std::optional<NicLimits> limits = {}; // of the domain's device, if libibverbs can open it

    void fields(auto& visit)
    {
        visit("provider", provider);
        visit("domain", domain);
        visit("address", address);
        visit("rma", rma);
        visit("device", device);
        visit("pci_address", pci_address);
        visit("limits", limits);
    }
};

} // namespace moor::plan
