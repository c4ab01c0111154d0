// Which CPUs and GPUs are near each NIC, and how the CPUs are grouped.
#include "survey/sources.hpp"
#include "survey/survey.hpp"

#include "os/affinity.hpp"
#include "planner/gpu_locality.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>
#include <hwloc.h>

#include <cstdlib>
#include <memory>

namespace moor::survey {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// Null if hwloc cannot read the machine.
Topology load_topology(bool with_devices)
{
    // hwloc's plugins are for GPUs and displays, and loading them takes longer than all the rest.
    const bool chose_plugins = std::getenv("HWLOC_PLUGINS_PATH") != nullptr;
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    hwloc_topology_t raw = nullptr;
    const int result = hwloc_topology_init(&raw);
    if (!chose_plugins) {
        unsetenv("HWLOC_PLUGINS_PATH");
    }
    Topology topology(result == 0 ? raw : nullptr, hwloc_topology_destroy);
    if (!topology) {
        return topology;
    }

    // The x86 backend would move this thread to every CPU in turn.
    hwloc_topology_set_components(raw, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_cache_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (with_devices) {
        hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    }
    if (hwloc_topology_load(raw) != 0) {
        topology.reset();
    }
    return topology;
}

CpuSet cpus_in(hwloc_const_cpuset_t set)
{
    CpuSet cpus;
    for (int cpu = hwloc_bitmap_first(set); cpu >= 0 && cpu < int{CpuSet::limit};
         cpu = hwloc_bitmap_next(set, cpu)) {
        cpus.add(cpu);
    }
    return cpus;
}

hwloc_obj_t find_os_device(const Topology& topology, const plan::Interface& interface)
{
    hwloc_obj_t device = nullptr;
    while ((device = hwloc_get_next_osdev(topology.get(), device)) != nullptr) {
        if (device->name != nullptr && (interface.name == device->name ||
                                        (interface.device && interface.device->name == device->name))) {
            break;
        }
    }
    return device;
}

void add_level(std::vector<CpuSet>& levels, CpuSet cpus)
{
    if (!cpus.empty() && (levels.empty() || levels.back() != cpus)) {
        levels.push_back(std::move(cpus));
    }
}

// `device` may be null.
planner::DeviceLocation location_in_hwloc(hwloc_obj_t device)
{
    planner::DeviceLocation location;
    for (hwloc_obj_t object = device; object != nullptr; object = object->parent) {
        if (object->cpuset != nullptr) {
            add_level(location.nearby_cpus, cpus_in(object->cpuset));
        } else {
            location.pci_path.insert(location.pci_path.begin(), std::to_string(object->gp_index));
        }
    }
    return location;
}

std::string device_folder(const plan::Interface& interface)
{
    if (!interface.device) {
        return "/sys/class/net/" + interface.name + "/device";
    }
    const bool is_slingshot = interface.device->kind == plan::Rdma::slingshot;
    const std::string folder = is_slingshot ? "/sys/class/cxi/" : "/sys/class/infiniband/";
    return folder + interface.device->name + "/device";
}

// The levels are the device's NUMA node, its package and the machine.
std::vector<CpuSet> cpus_in_sysfs(const std::string& device, NodeFiles& files)
{
    const auto cpus_at = [&](const std::string& path) {
        return CpuSet::parse(files.read(path)).value_or(CpuSet());
    };
    CpuSet local = cpus_at(device + "/local_cpulist");
    if (local.empty()) {
        local = cpus_at(device + "/../local_cpulist"); // a virtio device is a child of the PCI device
    }
    if (local.empty()) {
        return {};
    }
    const CpuSet package = cpus_at(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/core_siblings_list", local.list().front()));
    std::vector<CpuSet> levels = {local};
    add_level(levels, (package & local) == local ? package : CpuSet());
    add_level(levels, cpus_at("/sys/devices/system/cpu/online"));
    return levels;
}

// A device's folder is like /sys/devices/pci0000:00/0000:00:01.1/0000:01:00.0. On Hyper-V and on some Arm
// machines, other folders come before the host bridge's.
planner::DeviceLocation location_in_sysfs(const std::string& device, NodeFiles& files)
{
    std::vector<std::string> path = split(files.real_path(device), "/");
    const auto is_host_bridge = [](const std::string& name) {
        return name.starts_with("pci") && name.find(':') != std::string::npos;
    };
    path.erase(path.begin(), std::ranges::find_if(path, is_host_bridge));
    return {std::move(path), cpus_in_sysfs(device, files)};
}

// Every step waits for the survey, whether or not it uses Moor, and hwloc's discovery reads several files for
// each CPU and each PCI device. So hwloc is used only for a topology that the site has stored.
Topology stored_topology()
{
    return std::getenv("HWLOC_XMLFILE") != nullptr ? load_topology(true)
                                                   : Topology(nullptr, hwloc_topology_destroy);
}

} // namespace

void read_locality(std::vector<plan::Interface>& interfaces, NodeFiles& files)
{
    const Topology topology = stored_topology();
    for (plan::Interface& interface : interfaces) {
        interface.nearby_cpus = topology ? location_in_hwloc(find_os_device(topology, interface)).nearby_cpus
                                         : cpus_in_sysfs(device_folder(interface), files);
    }
}

void read_gpu_distances(plan::Inventory& inventory, NodeFiles& files)
{
    if (inventory.gpus.empty()) {
        return;
    }
    const Topology topology = stored_topology();
    std::vector<planner::DeviceLocation> gpus;
    for (const plan::Gpu& gpu : inventory.gpus) {
        const std::string& address = gpu.pci_address;
        gpus.push_back(
            topology ? location_in_hwloc(hwloc_get_pcidev_by_busidstring(topology.get(), address.c_str()))
                     : location_in_sysfs("/sys/bus/pci/devices/" + address, files));
    }
    for (plan::Interface& interface : inventory.interfaces) {
        const planner::DeviceLocation nic = topology ? location_in_hwloc(find_os_device(topology, interface))
                                                     : location_in_sysfs(device_folder(interface), files);
        for (const planner::DeviceLocation& gpu : gpus) {
            interface.gpu_distances.push_back(planner::distance_from_gpu(gpu, nic));
        }
    }
}

std::vector<CpuSet> cpus_by_level(plan::TopologyLevel level)
{
    constexpr hwloc_obj_type_t types[] = {HWLOC_OBJ_PU, HWLOC_OBJ_CORE, HWLOC_OBJ_NUMANODE,
                                          HWLOC_OBJ_PACKAGE};
    const hwloc_obj_type_t type = types[static_cast<int>(level)];
    const CpuSet allowed = os::own_cpus();
    const Topology topology = load_topology(false);
    std::vector<CpuSet> found;
    const int depth = topology ? hwloc_get_type_or_below_depth(topology.get(), type) : 0;
    hwloc_obj_t object = nullptr;
    while (topology && (object = hwloc_get_next_obj_by_depth(topology.get(), depth, object)) != nullptr) {
        if (CpuSet cpus = cpus_in(object->cpuset) & allowed; !cpus.empty()) {
            found.push_back(std::move(cpus));
        }
    }
    return found;
}

} // namespace moor::survey
