#include "plan/provider_fit.hpp"

#include "util/strings.hpp"

#include <algorithm>

namespace moor::plan {

bool is_in_family(const Device& device, NicFamily family)
{
    switch (family) {
    case NicFamily::verbs:
        return device.kind == Rdma::infiniband || device.kind == Rdma::roce || device.kind == Rdma::iwarp;
    case NicFamily::mellanox:
        return device.driver.starts_with("mlx");
    case NicFamily::intel_ethernet:
        return device.driver == "ice" || device.driver == "irdma";
    case NicFamily::omnipath:
        return device.kind == Rdma::omnipath;
    case NicFamily::efa:
        return device.kind == Rdma::efa;
    case NicFamily::slingshot:
        return device.kind == Rdma::slingshot;
    case NicFamily::none:
        break;
    }
    return false;
}

Fit fit_of(std::string_view stack, const std::optional<Device>& device, bool on_device)
{
    const Provider row = provider_of(stack);
    if (row.nics == NicFamily::none && row.fit_elsewhere == Fit::doubtful && on_device) {
        return Fit::rdma;
    }
    return device && is_in_family(*device, row.nics) ? row.fit : row.fit_elsewhere;
}

std::optional<bool> addressed_by_ip(std::string_view stack)
{
    const Addressing addressing = provider_of(stack).addressing;
    return addressing == Addressing::unknown ? std::nullopt : std::optional(addressing != Addressing::opaque);
}

bool crosses_nodes(std::string_view stack)
{
    return provider_of(stack).fit_elsewhere != Fit::unusable;
}

int order_of(std::string_view stack)
{
    const std::span<const Provider> rows = provider_table();
    return static_cast<int>(std::ranges::find(rows, provider_of(stack).name, &Provider::name) - rows.begin());
}

// Intel's Ethernet NICs work with verbs too, and libfabric is often built without psm3.
std::string expected_stack(const Device& device)
{
    const std::span<const Provider> rows = provider_table();
    const auto own = std::ranges::find_if(rows, [&](const Provider& row) {
        return row.nics != NicFamily::intel_ethernet && is_in_family(device, row.nics);
    });
    return std::string(
        (own != rows.end() ? own : std::ranges::find(rows, NicFamily::verbs, &Provider::nics))->name);
}

std::vector<std::string> known_layers()
{
    std::vector<std::string> layers;
    for (const Provider& row : provider_table()) {
        if (row.fit_elsewhere != Fit::unusable) {
            for (const std::string& layer : split(row.name, ";")) {
                add_once(layers, layer);
            }
        }
    }
    return layers;
}

} // namespace moor::plan
