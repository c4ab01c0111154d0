// The table of the ranks' addresses that the plan cannot give. It is a flat image, which a node's ranks share
// and search in place.
#pragma once

#include "rpc/messages.hpp"

namespace moor::rpc {

Encoded encode_address_table(std::vector<RankAddress> addresses);

// Returns nothing if the rank is not listed.
std::optional<plan::FabricAddress> find_rank_address(std::span<const std::byte> table, Rank rank);

} // namespace moor::rpc
