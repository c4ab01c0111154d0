// What a node has: its interfaces, and what libfabric offers on them.
#pragma once

#include "util/cpu_set.hpp"
#include "util/ip_address.hpp"

namespace moor::plan {

enum class Medium : std::uint8_t {
    ethernet,
    infiniband,
    loopback,
    private_bridge, // a bridge with no port that leaves the node, such as docker0
    tunnel,         // a VPN, an overlay, or another device with no wire of its own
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
    down,      // switched off
    unplugged, // switched on, with no carrier
    unmanaged, // an InfiniBand link that no subnet manager has activated
    enslaved,  // a port of a bond or a bridge, which is used through that
};

constexpr auto names_of(LinkState)
{
    return std::array{"up", "down", "unplugged", "unmanaged", "enslaved"};
}

// What the policy makes of an interface or a provider.
enum class Verdict : std::uint8_t { allowed, unselected, denied };

constexpr auto names_of(Verdict)
{
    return std::array{"allowed", "unselected", "denied"};
}

struct PolicyMatch {
    static constexpr std::uint8_t unlisted = 255;

    Verdict verdict = Verdict::allowed;
    std::uint8_t preference = 0; // its place in the selector's list
    bool named = false;          // the selector gives its very name, not a pattern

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
    std::string driver;            // mlx5_core
    std::string inaccessible_file; // the file that this user needs for it and cannot open, if any

    std::string with_port() const; // "mlx5_0:1"

    void fields(auto& visit)
    {
        visit("name", name);
        visit("port", port);
        visit("kind", kind);
        visit("driver", driver);
        visit("barrier", inaccessible_file);
    }
};

// A netdev, an RDMA port, or the pair of them.
struct Interface {
    std::string name;        // empty for an RDMA port with no netdev
    std::uint32_t index = 0; // the kernel's
    Medium medium = Medium::ethernet;
    LinkState state = LinkState::up;
    std::uint32_t speed = 0; // Mb/s; 0 if unknown
    std::uint32_t mtu = 0;
    bool management = false; // it carries the default route or the launcher's traffic
    std::vector<IpAddress> addresses = {};
    std::optional<Device> device = {};

    // The CPUs of each part of the machine that holds the card, from the smallest part outwards.
    // Empty where it is unknown, or would make no difference.
    std::vector<CpuSet> nearby_cpus = {};

    bool strict_rp_filter =
        false; // rp_filter=1: it drops what comes from an address that is routed elsewhere

    PolicyMatch match = {}; // set by apply_policy

    std::string short_name() const; // the netdev's name, or else the device's
    std::string label() const;      // both names: "ib0 (mlx5_0:1)"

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
        visit("strict_paths", strict_rp_filter);
        visit("standing", match);
    }
};

struct Inventory {
    std::string name; // of the node; the survey gives the host's, and a launcher may know better
    std::vector<Interface> interfaces;
};

// One entry of fi_getinfo's list. Repeats do no harm.
struct ProviderEntry {
    std::string provider; // fabric_attr->prov_name
    std::string domain;   // domain_attr->name
    IpAddress address;    // from src_addr; none if addr_format is not a kind of sockaddr
    bool rma = false;     // FI_RMA is among its capabilities

    void fields(auto& visit) { visit.all(provider, domain, address, rma); }
};

} // namespace moor::plan
