// The part of the survey that reads RDMA devices, from the sysfs files that rdma-core itself reads.
// libibverbs is not used: it would load every driver, and would hide a device that the user may not open,
// which is exactly the device to report.
#include "survey/sources.hpp"

#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

namespace moor::survey {
namespace {

using plan::Device;
using plan::Interface;
using plan::LinkState;
using plan::Rdma;

// The kernel fills a port's GID table from the front, and reading an empty entry is slow. So the scan stops
// after this many empty entries in a row.
constexpr int max_empty_gids = 4;

// In a container the entries of other network namespaces read as empty, so the first may be anywhere.
constexpr int gid_table_size = 256;

Rdma kind_of(NodeFiles& files, const std::string& folder, const std::string& port, const std::string& driver)
{
    if (driver == "efa") {
        return Rdma::efa;
    }
    if (driver == "hfi1") {
        return Rdma::omnipath;
    }
    if (files.read(port + "/link_layer") == "InfiniBand") {
        return Rdma::infiniband;
    }
    return files.read(folder + "/node_type").ends_with("RNIC") ? Rdma::iwarp : Rdma::roce;
}

// The files hold "4: ACTIVE" and "5: LinkUp".
LinkState port_state(NodeFiles& files, const std::string& port)
{
    if (files.read(port + "/state").find("ACTIVE") != std::string::npos) {
        return LinkState::up;
    }
    const std::string physical = files.read(port + "/phys_state");
    return physical.ends_with("LinkUp")     ? LinkState::unmanaged
           : physical.ends_with("Disabled") ? LinkState::down
                                            : LinkState::unplugged;
}

// The file holds "100 Gb/sec (4X EDR)" or "2.5 Gb/sec (1X SDR)".
std::uint32_t port_speed(NodeFiles& files, const std::string& port)
{
    const std::string rate = files.read(port + "/rate");
    const std::size_t end = rate.find_first_of(". ");
    const std::int64_t whole = parse_integer(rate.substr(0, end)).value_or(0);
    return whole * 1000 + (end != std::string::npos && rate[end] == '.' ? 500 : 0);
}

std::string first_inaccessible(NodeFiles& files, const std::vector<std::string>& needed)
{
    for (const std::string& file : needed) {
        if (!files.can_open(file)) {
            return file;
        }
    }
    return "";
}

std::string inaccessible_verbs_file(NodeFiles& files, const std::string& name, Rdma kind)
{
    if (kind == Rdma::omnipath) { // its own providers do not use verbs
        return first_inaccessible(files, {"/dev/" + name});
    }
    const std::string folder = "/sys/class/infiniband_verbs";
    std::vector<std::string> needed = {"/dev/infiniband/uverbs*"};
    for (const std::string& entry : files.list(folder)) {
        if (files.read(fmt::format("{}/{}/ibdev", folder, entry)) == name) {
            needed = {"/dev/infiniband/" + entry};
        }
    }
    if (kind != Rdma::efa) {
        needed.emplace_back("/dev/infiniband/rdma_cm");
    }
    return first_inaccessible(files, needed);
}

// A RoCE port lists its netdevs in its GID table, bonds and VLANs included. For any other port, the netdevs
// are those on the same PCI function with the same port number.
std::vector<std::string> netdevs_of(NodeFiles& files, const std::string& folder, int port, bool expects_gids)
{
    std::vector<std::string> names;
    for (int gid = 0, empty = 0; empty < (expects_gids && names.empty() ? gid_table_size : max_empty_gids);
         ++gid) {
        std::string name = files.read(fmt::format("{}/ports/{}/gid_attrs/ndevs/{}", folder, port, gid));
        empty = name.empty() ? empty + 1 : 0;
        if (!name.empty()) {
            names.push_back(std::move(name));
        }
    }
    for (const std::string& name :
         names.empty() ? files.list(folder + "/device/net") : std::vector<std::string>{}) {
        if (parse_integer(files.read(fmt::format("{}/device/net/{}/dev_port", folder, name))).value_or(0) ==
            port - 1) {
            names.push_back(name);
        }
    }
    return names;
}

// Adds the RDMA port to its netdevs, or appends it as an interface of its own if it has none.
void attach(std::vector<Interface>& interfaces, const std::vector<std::string>& netdevs,
            const Interface& port)
{
    bool attached = false;
    for (Interface& interface : interfaces) {
        if (interface.device || std::ranges::find(netdevs, interface.name) == netdevs.end()) {
            continue;
        }
        attached = true;
        interface.device = port.device;
        if (port.medium == plan::Medium::infiniband) { // the port knows better than IPoIB does
            interface.speed = port.speed;
            if (interface.state == LinkState::enslaved) {
                continue;
            }
            if (port.state != LinkState::up) {
                interface.state = port.state;
            } else if (interface.state == LinkState::down && interface.addresses.empty()) {
                interface.state = LinkState::up; // the NIC works; only IPoIB is not set up
            }
        }
    }
    if (!attached) {
        interfaces.push_back(port);
    }
}

void read_rdma_ports(std::vector<Interface>& interfaces, NodeFiles& files)
{
    for (const std::string& name : files.list("/sys/class/infiniband")) {
        const std::string folder = "/sys/class/infiniband/" + name;
        const std::string driver = files.link_name(folder + "/device/driver");
        for (const std::string& entry : files.list(folder + "/ports")) {
            const std::string port = fmt::format("{}/ports/{}", folder, entry);
            const auto number = static_cast<std::uint8_t>(parse_integer(entry).value_or(1));
            const Rdma kind = kind_of(files, folder, port, driver);
            const LinkState state = port_state(files, port);
            const bool is_infiniband_medium = kind == Rdma::infiniband || kind == Rdma::omnipath;
            attach(interfaces,
                   netdevs_of(files, folder, number, kind == Rdma::roce && state == LinkState::up),
                   {.name = "",
                    .medium = is_infiniband_medium ? plan::Medium::infiniband : plan::Medium::ethernet,
                    .state = state,
                    .speed = state == LinkState::up ? port_speed(files, port) : 0,
                    .device = Device{name,
                                     number,
                                     kind,
                                     driver,
                                     inaccessible_verbs_file(files, name, kind),
                                     {},
                                     files.link_name(folder + "/device")}});
        }
    }
}

// sysfs ties only the members of an IPoIB bond to their ports. Such a bond uses one member at a time.
void attach_ipoib_bonds(std::vector<Interface>& interfaces, NodeFiles& files)
{
    for (Interface& bond : interfaces) {
        if (bond.medium != plan::Medium::infiniband || bond.device) {
            continue;
        }
        const std::string folder = "/sys/class/net/" + bond.name + "/bonding/";
        for (const std::string& name :
             split(files.read(folder + "active_slave") + " " + files.read(folder + "slaves"), " ")) {
            const auto member = std::ranges::find(interfaces, name, &Interface::name);
            if (!bond.device && member != interfaces.end()) {
                bond.inherit_port(*member);
            }
        }
    }
}

// The kernel does not list Slingshot NICs as RDMA devices.
void read_slingshot_nics(std::vector<Interface>& interfaces, NodeFiles& files)
{
    for (const std::string& name : files.list("/sys/class/cxi")) {
        const std::string folder = "/sys/class/cxi/" + name;
        const Device device = {name,
                               1,
                               Rdma::slingshot,
                               files.link_name(folder + "/device/driver"),
                               first_inaccessible(files, {"/dev/" + name}),
                               {},
                               files.link_name(folder + "/device")};
        attach(interfaces, files.list(folder + "/device/net"), {.name = "", .device = device});
    }
}

} // namespace

void read_devices(std::vector<Interface>& interfaces, NodeFiles& files)
{
    const auto rp_filter_of = [&](const std::string& name) {
        return files.read(fmt::format("/proc/sys/net/ipv4/conf/{}/rp_filter", name));
    };
    const std::string global_rp_filter = rp_filter_of("all");
    for (Interface& interface : interfaces) {
        if (!interface.addresses.empty()) { // the kernel obeys the higher of the two
            interface.strict_rp_filter = std::max(global_rp_filter, rp_filter_of(interface.name)) == "1";
        }
        if (interface.state == LinkState::up && interface.medium == plan::Medium::ethernet) {
            const std::string speed = files.read(fmt::format("/sys/class/net/{}/speed", interface.name));
            interface.speed = std::clamp<std::int64_t>(parse_integer(speed).value_or(0), 0, INT32_MAX);
        }
    }
    read_rdma_ports(interfaces, files);
    attach_ipoib_bonds(interfaces, files);
    read_slingshot_nics(interfaces, files);
}

} // namespace moor::survey
