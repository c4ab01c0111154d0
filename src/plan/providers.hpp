// What Moor knows about libfabric's providers.
#pragma once

#include "plan/inventory.hpp"

namespace moor::plan {

// How well a provider stack suits an interface, best first.
enum class Fit {
    own,         // the card's own RDMA provider
    rdma,        // another that bypasses the kernel
    kernel,      // TCP
    doubtful,    // psm3 on a card that is not Intel's, or a provider that Moor does not know
    last_resort, // sockets, and anything under ofi_rxd
};

std::string_view core_of(std::string_view stack); // "verbs" for "verbs;ofi_rxm"

// "TCP" or "UDP". Empty for a provider that does not go through the kernel's IP stack.
std::string_view protocol_of(std::string_view stack);

bool crosses_nodes(std::string_view stack);

// Whether its addresses are an IP address and a port. None if only its offers can tell.
std::optional<bool> addressed_by_ip(std::string_view stack);

// `on_device` tells that the stack names an RDMA device as its domain, and offers RMA on it.
Fit fit_of(std::string_view stack, const std::optional<Device>& device, bool on_device = false);

// Among stacks that fit equally well, the lower is the better.
int order_of(std::string_view stack);

// The stack that a working card of this kind should be offered with.
std::string expected_stack(const Device& device);

std::vector<std::string> known_layers();

} // namespace moor::plan
