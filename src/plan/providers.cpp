#include "plan/providers.hpp"

namespace moor::plan {
namespace {

struct CoreProvider {
    std::string_view name;
    std::string_view protocol = {};
    Rdma nic_kind = Rdma::none; // the kind of NIC that the provider was written for
};

// Best first. `net` is libfabric 1.17's name for what later became `tcp`.
constexpr CoreProvider core_providers[] = {
    {"efa", "", Rdma::efa},
    {"cxi", "", Rdma::slingshot},
    {"opx", "", Rdma::omnipath},
    {"psm2", "", Rdma::omnipath},
    {"psm3"},
    {"verbs"},
    {"net", "TCP"},
    {"tcp", "TCP"},
    {"udp", "UDP"},
    {"sockets", "TCP"},
};

const CoreProvider* find_core(std::string_view stack)
{
    return std::ranges::find(core_providers, core_of(stack), &CoreProvider::name);
}

bool is_intel_ethernet(const Device& device)
{
    return device.driver == "ice" || device.driver == "irdma";
}

bool is_driven_by_verbs(const Device& device)
{
    return device.kind == Rdma::infiniband || device.kind == Rdma::roce || device.kind == Rdma::iwarp;
}

} // namespace

std::string_view core_of(std::string_view stack)
{
    return stack.substr(0, stack.find(';'));
}

std::string_view protocol_of(std::string_view stack)
{
    const CoreProvider* core = find_core(stack);
    return core == std::end(core_providers) ? "" : core->protocol;
}

bool crosses_nodes(std::string_view stack)
{
    return core_of(stack) != "shm" && core_of(stack) != "sm2";
}

std::optional<bool> addressed_by_ip(std::string_view stack)
{
    if (core_of(stack) == "verbs") {
        return !stack.ends_with("ofi_rxd");
    }
    return protocol_of(stack).empty() ? std::nullopt : std::optional(true);
}

Fit fit_of(std::string_view stack, const std::optional<Device>& device, bool on_device)
{
    const CoreProvider* core = find_core(stack);
    if (stack.ends_with("ofi_rxd") || stack == "sockets") {
        return Fit::last_resort;
    }
    if (core == std::end(core_providers)) {
        return on_device ? Fit::rdma : Fit::doubtful;
    }
    if (!core->protocol.empty()) {
        return Fit::kernel;
    }
    if (core->name == "psm3") { // psm3 lists every NIC, and then fails on most
        return device && is_intel_ethernet(*device) ? Fit::own : Fit::doubtful;
    }
    const bool own =
        device && (core->name == "verbs" ? is_driven_by_verbs(*device) : device->kind == core->nic_kind);
    return own ? Fit::own : Fit::rdma;
}

int order_of(std::string_view stack)
{
    // Each layer costs memory and time, so stacks with fewer layers come first.
    const int layers = std::ranges::count(stack, ';');
    const int position = find_core(stack) - core_providers;
    const int span = std::size(core_providers) + 1;
    if (stack == "sockets") { // deprecated, and it runs threads of its own
        return 2 * span;
    }
    return layers * span + position;
}

std::string expected_stack(const Device& device)
{
    const CoreProvider* core = std::ranges::find(core_providers, device.kind, &CoreProvider::nic_kind);
    return device.kind == Rdma::none || core == std::end(core_providers) ? "verbs;ofi_rxm"
                                                                         : std::string(core->name);
}

std::vector<std::string> known_layers()
{
    std::vector<std::string> layers = {"ofi_rxm", "ofi_rxd"};
    for (const CoreProvider& core : core_providers) {
        layers.emplace_back(core.name);
    }
    return layers;
}

} // namespace moor::plan
