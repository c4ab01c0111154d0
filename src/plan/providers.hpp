// What Moor knows about libfabric's providers.
#pragma once

#include "plan/inventory.hpp"

namespace moor::plan {

// How well a provider stack suits an interface, best first.
enum class Fit {
    own,         // the RDMA provider that was written for this NIC
    rdma,        // another provider that bypasses the kernel
    kernel,      // TCP
    doubtful,    // psm3 on a NIC that is not Intel's, or a provider that Moor does not know
    last_resort, // sockets, and anything under ofi_rxd
};

std::string_view core_of(std::string_view stack); // "verbs" for "verbs;ofi_rxm"

// "TCP" or "UDP". Empty for a provider that does not go through the kernel's IP stack.
std::string_view protocol_of(std::string_view stack);

// False for libfabric's shared-memory providers.
bool crosses_nodes(std::string_view stack);

// Whether the stack's addresses are an IP address and a port. None if only its fi_getinfo entries can show
// that.
std::optional<bool> addressed_by_ip(std::string_view stack);

// `on_device` means that the stack's domain is an RDMA device, and that it offers RMA there. That is how a
// provider unknown to Moor is recognized as an RDMA provider.
Fit fit_of(std::string_view stack, const std::optional<Device>& device, bool on_device = false);

// Breaks ties between stacks with the same Fit. Lower is better.
int order_of(std::string_view stack);

// The stack that libfabric should offer for a working NIC of this kind.
std::string expected_stack(const Device& device);

// The names of all core and utility providers that Moor knows, for correcting misspellings.
std::vector<std::string> known_layers();

} // namespace moor::plan
