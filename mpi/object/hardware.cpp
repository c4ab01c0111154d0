#include "mpi/object/hardware.hpp"

#include "os/shared_library.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <hwloc.h>

#include <memory>

namespace moor::mpi::hardware {
namespace {

// libmpi does not link hwloc, because few programs ask and all would pay for loading it.
class Hwloc {
    template <class Function>
    Function* find(const char* symbol) const
    {
        Function* function = nullptr;
        library_.find(function, symbol);
        return function;
    }

    os::SharedLibrary library_{"libhwloc.so.15",
                               "install hwloc 2.1 or later (Debian's libhwloc15) on the compute nodes"};

public:
    decltype(hwloc_topology_init)* topology_init = find<decltype(hwloc_topology_init)>("hwloc_topology_init");
    decltype(hwloc_topology_set_flags)* topology_set_flags =
        find<decltype(hwloc_topology_set_flags)>("hwloc_topology_set_flags");
    decltype(hwloc_topology_set_components)* topology_set_components =
        find<decltype(hwloc_topology_set_components)>("hwloc_topology_set_components");
    decltype(hwloc_topology_load)* topology_load = find<decltype(hwloc_topology_load)>("hwloc_topology_load");
    decltype(hwloc_type_sscanf)* type_sscanf = find<decltype(hwloc_type_sscanf)>("hwloc_type_sscanf");
    decltype(hwloc_get_type_depth)* get_type_depth =
        find<decltype(hwloc_get_type_depth)>("hwloc_get_type_depth");
    decltype(hwloc_get_obj_by_depth)* get_obj_by_depth =
        find<decltype(hwloc_get_obj_by_depth)>("hwloc_get_obj_by_depth");
    decltype(hwloc_get_cpubind)* get_cpubind = find<decltype(hwloc_get_cpubind)>("hwloc_get_cpubind");
    decltype(hwloc_bitmap_alloc)* bitmap_alloc = find<decltype(hwloc_bitmap_alloc)>("hwloc_bitmap_alloc");
    decltype(hwloc_bitmap_free)* bitmap_free = find<decltype(hwloc_bitmap_free)>("hwloc_bitmap_free");
    decltype(hwloc_bitmap_isincluded)* bitmap_isincluded =
        find<decltype(hwloc_bitmap_isincluded)>("hwloc_bitmap_isincluded");

    hwloc_topology_t topology = nullptr;

    // With the CPUs that a cgroup forbids too, so that all ranks on a node number the instances alike.
    // Without the x86 component, which would bind the calling thread to every CPU in turn.
    Hwloc()
    {
        if (topology_init(&topology) != 0 ||
            topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM) != 0 || load_without("x86") != 0) {
            fail_system("hwloc could not read this node's hardware");
        }
    }

    int load_without(const char* component) const
    {
        topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                component); // if it has one
        return topology_load(topology);
    }

    std::optional<hwloc_obj_type_t> type_of(const char* name) const
    {
        hwloc_obj_type_t type = {};
        return type_sscanf(name, &type, nullptr, 0) == 0 ? std::optional(type) : std::nullopt;
    }
};

const Hwloc& hwloc()
{
    static const Hwloc loaded;
    return loaded;
}

Place place_on(const char* level, hwloc_const_cpuset_t cpus)
{
    const auto type = hwloc().type_of(level);
    const int depth = type ? hwloc().get_type_depth(hwloc().topology, *type) : HWLOC_TYPE_DEPTH_UNKNOWN;
    const hwloc_obj* instance = hwloc().get_obj_by_depth(hwloc().topology, depth, 0);
    if (instance == nullptr) {
        return absent;
    }
    while (instance != nullptr && hwloc().bitmap_isincluded(cpus, instance->cpuset) == 0) {
        instance = instance->next_cousin;
    }
    return instance != nullptr ? static_cast<Place>(instance->logical_index) : spread_out;
}

} // namespace

std::array<Place, levels.size()> places()
{
    const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> cpus(hwloc().bitmap_alloc(),
                                                                             hwloc().bitmap_free);
    if (!cpus || hwloc().get_cpubind(hwloc().topology, cpus.get(), HWLOC_CPUBIND_THREAD) != 0) {
        fail_system("hwloc could not tell which CPUs this rank is bound to");
    }
    std::array<Place, levels.size()> found = {}; // the whole machine always holds them
    for (std::size_t level = 1; level < levels.size(); level++) {
        found[level] = place_on(levels[level], cpus.get());
    }
    return found;
}

std::optional<int> find_level(std::string_view name)
{
    constexpr std::string_view scheme = "hwloc://";
    std::string bare = lowercase(trim(name));
    bare.erase(0, bare.starts_with(scheme) ? scheme.size() : 0);

    const auto type = hwloc().type_of(bare == "hwthread" ? "pu" : bare.c_str());
    for (int level = 0; type && level < std::ssize(levels); level++) {
        if (hwloc().type_of(levels[level]) == type) {
            return level;
        }
    }
    return std::nullopt;
}

} // namespace moor::mpi::hardware
