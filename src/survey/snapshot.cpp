#include "survey/snapshot.hpp"

#include "planner/make_record.hpp"
#include "survey/sources.hpp"

#include <fmt/core.h>

namespace moor::survey {
namespace {

// The files are named, because some others in these folders are binary, slow to read, or hold serial numbers.
constexpr const char* card_files[] = {"fw_ver", "hca_type", "board_id", "hw_rev", "nctxts", "nfreectxts"};
constexpr const char* pci_files[] = {
    "vendor",         "device",         "numa_node",          "local_cpulist",
    "max_link_speed", "max_link_width", "current_link_speed", "current_link_width"};
constexpr const char* port_files[] = {"state",  "phys_state", "rate",    "link_layer",       "lid",
                                      "sm_lid", "gids/0",     "pkeys/0", "gid_attrs/types/0"};
constexpr const char* netdev_files[] = {"type", "mode", "dev_port", "bonding/mode", "bonding/slaves"};

void read_each(NodeFiles& files, const std::string& folder, std::span<const char* const> names)
{
    for (const char* name : names) {
        files.read(folder + "/" + name);
    }
}

void read_pci_function(NodeFiles& files, const std::string& folder)
{
    files.link_name(folder + "/device/driver");
    files.read(folder + "/device/driver/module/version");
    read_each(files, folder + "/device", pci_files);
}

void read_cards(NodeFiles& files, const std::string& kind)
{
    for (const std::string& name : files.list(kind)) {
        const std::string card = fmt::format("{}/{}", kind, name);
        read_each(files, card, card_files);
        read_pci_function(files, card);
        for (const std::string& number : files.list(card + "/ports")) {
            const std::string port = fmt::format("{}/ports/{}", card, number);
            read_each(files, port, port_files);
            for (const std::string& counter : files.list(port + "/counters")) {
                files.read(fmt::format("{}/counters/{}", port, counter));
            }
        }
    }
}

} // namespace

void add_own_devices(NodeSnapshot& snapshot, std::span<const IpAddress> launcher)
{
    snapshot.netdevs = read_netdevs(launcher);
    NodeFiles files;
    std::vector<plan::Interface> interfaces = snapshot.netdevs;
    read_devices(interfaces, files);

    read_cards(files, "/sys/class/infiniband");
    read_cards(files, "/sys/class/cxi");
    for (const plan::Interface& netdev : snapshot.netdevs) {
        read_each(files, "/sys/class/net/" + netdev.name, netdev_files);
        read_pci_function(files, "/sys/class/net/" + netdev.name);
    }
    snapshot.files = files.lines();
}

plan::NodeRecord replay(const NodeSnapshot& snapshot, const plan::Policy& policy)
{
    plan::Inventory inventory = {snapshot.name, snapshot.netdevs};
    NodeFiles files = NodeFiles::from_lines(snapshot.files);
    read_devices(inventory.interfaces, files);
    plan::NodeRecord record = planner::make_record(inventory, snapshot.entries, policy, {});
    record.lock_limit = snapshot.lock_limit;
    if (!snapshot.error.empty()) {
        record.error = snapshot.error;
    }
    return record;
}

} // namespace moor::survey
