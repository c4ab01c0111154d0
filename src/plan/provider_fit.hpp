// Matches the rows of the provider table with a node's NICs.
#pragma once

#include "plan/inventory.hpp"
#include "plan/providers.hpp"

namespace moor::plan {

bool is_in_family(const Device& device, NicFamily family);

// `on_device` means that the stack's domain is an RDMA device, and that it offers RMA there. That is how a
// provider unknown to Moor is recognized as an RDMA provider.
Fit fit_of(std::string_view stack, const std::optional<Device>& device, bool on_device = false);

// Whether the stack's addresses can be an IP address and a port. None if only its fi_getinfo entries can show
// that.
std::optional<bool> addressed_by_ip(std::string_view stack);

// False for libfabric's shared-memory providers.
bool crosses_nodes(std::string_view stack);

// Breaks ties between stacks with the same Fit. Lower is better.
int order_of(std::string_view stack);

// The stack that libfabric should offer for a working NIC of this kind.
std::string expected_stack(const Device& device);

// The names of all core and utility providers that Moor knows, for correcting misspellings.
std::vector<std::string> known_layers();

} // namespace moor::plan
