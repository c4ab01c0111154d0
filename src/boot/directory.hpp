// The addresses that the plan cannot give, as a flat image that a node's ranks share and search in place.
#pragma once

#include "boot/messages.hpp"

namespace moor::boot {

plan::Encoded write_directory(std::vector<Listing> listings);

// None if the rank is not listed.
std::optional<plan::FabricAddress> look_up(std::span<const std::byte> directory, Rank rank);

} // namespace moor::boot
