#include "plan/providers.hpp"

namespace moor::plan {
namespace {

struct Core {
    std::string_view name;
    std::string_view protocol = {};
    Rdma card = Rdma::none; // the kind of card that it was written for
};

// Best first. `net` is libfabric 1.17's name for what later became `tcp`.
constexpr Core cores[] = {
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

const Core* find_core(std::string_view stack)
{
    return std::ranges::find(cores, core_of(stack), &Core::name);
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
    const Core* core = find_core(stack);
    return core == std::end(cores) ? "" : core->protocol;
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
    const Core* core = find_core(stack);
    if (stack.ends_with("ofi_rxd") || stack == "sockets") {
        return Fit::last_resort;
    }
    if (core == std::end(cores)) {
        return on_device ? Fit::rdma : Fit::doubtful;
    }
    if (!core->protocol.empty()) {
        return Fit::kernel;
    }
    if (core->name == "psm3") { // it offers itself for every card, and then fails on most
        return device && is_intel_ethernet(*device) ? Fit::own : Fit::doubtful;
    }
    const bool own =
        device && (core->name == "verbs" ? is_driven_by_verbs(*device) : device->kind == core->card);
    return own ? Fit::own : Fit::rdma;
}

int order_of(std::string_view stack)
{
    // Each layer costs memory and time, so a stack that needs none comes first.
    const int layers = std::ranges::count(stack, ';');
    const int position = find_core(stack) - cores;
    const int span = std::size(cores) + 1;
    if (stack == "sockets") { // deprecated, and it runs threads of its own
        return 2 * span;
    }
    return layers * span + position;
}

std::string expected_stack(const Device& device)
{
    const Core* core = std::ranges::find(cores, device.kind, &Core::card);
    return device.kind == Rdma::none || core == std::end(cores) ? "verbs;ofi_rxm" : std::string(core->name);
}

std::vector<std::string> known_layers()
{
    std::vector<std::string> layers = {"ofi_rxm", "ofi_rxd"};
    for (const Core& core : cores) {
        layers.emplace_back(core.name);
    }
    return layers;
}

} // namespace moor::plan
