// This node's host name, host id and IP addresses.
#pragma once

#include "util/ip_address.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace moor::os {

std::string own_host_name();

// The number that identifies this node across jobs. Two processes get the same id if they have the same user,
// see the same abstract sockets, and pass the same `node_name`.
std::uint64_t host_id_of(std::string_view node_name);

// The addresses at which other nodes might reach this one: all but the loopback and link-local ones.
std::vector<IpAddress> own_addresses();

// What the node's own name resolves to, preferring IPv4. Throws an Error if it does not resolve.
IpAddress address_of_host_name();

// Removes from another node's addresses those that this node has too, such as docker0's. They would lead
// here.
void drop_own_addresses(std::vector<IpAddress>& addresses);

// Whether the address belongs to a local interface that is up and has a carrier.
bool is_address_up(const IpAddress& address);

} // namespace moor::os
