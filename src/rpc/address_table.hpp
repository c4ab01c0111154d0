// The addresses that the plan cannot give, as a flat image that a node's ranks share and search in place.
#pragma once

#include "rpc/messages.hpp"

namespace moor::rpc {

Encoded encode_address_table(std::vector<RankAddress> listings);

// None if the rank is not listed.
std::optional<plan::FabricAddress> find_rank_address(std::span<const std::byte> directory, Rank rank);

} // namespace moor::rpc
