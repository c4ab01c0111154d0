// Which CPUs are near each NIC, and how the CPUs are grouped.
#include "survey/sources.hpp"
#include "survey/survey.hpp"

#include "os/affinity.hpp"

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

void add_level(plan::Interface& interface, CpuSet cpus)
{
    if (!cpus.empty() && (interface.nearby_cpus.empty() || interface.nearby_cpus.back() != cpus)) {
        interface.nearby_cpus.push_back(std::move(cpus));
    }
}

// The levels are the NIC's NUMA node, its package and the machine.
void read_sysfs_locality(plan::Interface& interface, NodeFiles& files)
{
    const auto cpus_at = [&](const std::string& path) {
        return CpuSet::parse(files.read(path)).value_or(CpuSet());
    };
    const std::string device = interface.device
                                   ? "/sys/class/infiniband/" + interface.device->name + "/device"
                                   : "/sys/class/net/" + interface.name + "/device";
    CpuSet local = cpus_at(device + "/local_cpulist");
    if (local.empty()) {
        local = cpus_at(device + "/../local_cpulist"); // a virtio device is a child of the PCI device
    }
    if (local.empty()) {
        return;
    }
    const CpuSet package = cpus_at(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/core_siblings_list", local.list().front()));
    add_level(interface, local);
    add_level(interface, (package & local) == local ? package : CpuSet());
    add_level(interface, cpus_at("/sys/devices/system/cpu/online"));
}

} // namespace

// Every step waits for this, whether or not it uses Moor, and hwloc's discovery reads several files for each
// CPU and each PCI device. So hwloc is used only for a topology that the site has stored.
void read_locality(std::vector<plan::Interface>& interfaces, NodeFiles& files)
{
    if (std::getenv("HWLOC_XMLFILE") == nullptr) {
        for (plan::Interface& interface : interfaces) {
            read_sysfs_locality(interface, files);
        }
        return;
    }
    const Topology topology = load_topology(true);
    for (plan::Interface& interface : interfaces) {
        hwloc_obj_t device = topology ? find_os_device(topology, interface) : nullptr;
        hwloc_obj_t object =
            device != nullptr ? hwloc_get_non_io_ancestor_obj(topology.get(), device) : nullptr;
        for (; object != nullptr; object = object->parent) {
            add_level(interface, cpus_in(object->cpuset));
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
