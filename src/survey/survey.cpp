#include "survey/survey.hpp"

#include "os/sysfs.hpp"
#include "planner/make_record.hpp"
#include "planner/nic_assignment.hpp"
#include "survey/sources.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace moor::survey {
namespace {

bool has_choice_of_nics(const plan::Inventory& inventory, const plan::Policy& policy)
{
    const std::size_t several_nodes = 2;
    return planner::preferred_interfaces(inventory.interfaces, policy, several_nodes).size() > 1;
}

} // namespace

plan::Inventory read_node(const plan::Policy& policy, std::span<const IpAddress> launcher)
{
    utsname host = {};
    uname(&host);
    plan::Inventory inventory = {host.nodename, read_netdevs(launcher)};
    NodeFiles files;
    read_devices(inventory.interfaces, files);
    planner::apply_policy(inventory.interfaces, policy);

    if (policy.bind || has_choice_of_nics(inventory, policy)) {
        read_locality(inventory.interfaces, files);
    }
    return inventory;
}

void add_gpus(plan::Inventory& inventory, const plan::Policy& policy)
{
    if (policy.explain != plan::Explain::off || has_choice_of_nics(inventory, policy)) {
        NodeFiles files;
        inventory.gpus = read_gpus(files);
        read_gpu_distances(inventory, files);
    }
}

std::string check_provider_path(std::string_view path)
{
    // libfabric 2 reads a leading @ or + as an instruction about order, and + is followed by files.
    path = trim(path);
    if (path.starts_with('+')) {
        return "";
    }
    path.remove_prefix(path.starts_with('@') ? 1 : 0);
    for (const std::string& folder : split(path, ":")) {
        const auto is_provider = [](const std::string& name) { return name.ends_with("-fi.so"); };
        if (is_provider(folder)) {
            return fmt::format("FI_PROVIDER_PATH names the file {}, but it must name the folder", folder);
        }
        if (access(folder.c_str(), R_OK | X_OK) != 0) {
            return fmt::format("FI_PROVIDER_PATH names {}, which is not a folder that can be read", folder);
        }
        if (std::ranges::none_of(os::list_folder(folder), is_provider)) {
            return fmt::format("FI_PROVIDER_PATH names {}, which holds no provider (lib*-fi.so)", folder);
        }
    }
    return "";
}

} // namespace moor::survey
